// Command demo applies examples/demo to a throwaway cluster, makes a mess, destroys, and compares.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

func main() { testcluster.Main(demo) }

func demo(ctx context.Context, rig *testcluster.Rig) error {
	example := filepath.Join(programs.Root(), "examples", "demo")
	configuration, configurationErr := os.ReadFile(filepath.Join(example, "main.tf"))
	mess, messErr := os.ReadFile(filepath.Join(example, "mess.yaml"))
	workspace, workspaceErr := rig.Workspace(string(configuration), nil)
	before, err := rig.Snapshot(ctx)
	if err = errors.Join(configurationErr, messErr, workspaceErr, err); err != nil {
		return err
	}
	// terraform runs the CLI, and prints its output from the phrase on.
	terraform := func(from string, args ...string) error {
		fmt.Printf("\n$ terraform %s\n", strings.Join(args, " "))
		output, err := workspace.Run(ctx, args...)
		if at := strings.Index(output, from); err == nil && at >= 0 {
			output = output[at:]
		}
		fmt.Print(output)
		return err
	}

	fmt.Printf("\n%s", configuration)
	if err := terraform("kubelifecycle_tenant.acme: Creating", "apply"); err != nil {
		return err
	}
	fmt.Println("\nThe team adds a database with a volume, a cluster-admin binding and a webhook.")
	if err := errors.Join(rig.Apply(ctx, string(mess)), awaitDatabase(ctx, rig)); err != nil {
		return err
	}
	used, err := rig.Snapshot(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("The cluster has gone from %d objects to %d.\n", len(before), len(used))
	if err := terraform("Plan:", "plan", "-destroy"); err != nil {
		return err
	}
	if err := terraform("kubelifecycle_tenant.acme: Destroying", "destroy"); err != nil {
		return err
	}
	after, err := rig.Snapshot(ctx)
	if err != nil {
		return err
	}
	if diff := before.Diff(after); len(diff) > 0 {
		return fmt.Errorf("the cluster is not as it was:\n%s", strings.Join(diff, "\n"))
	}
	fmt.Printf("\nThe cluster is as it was: the same %d objects, with the same UIDs.\n", len(after))
	return nil
}

func awaitDatabase(ctx context.Context, rig *testcluster.Rig) error {
	return testcluster.Eventually(ctx, 3*time.Minute, func() error {
		pod, err := rig.Get(ctx, "Pod acme/db-0")
		if pod != nil {
			if phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase"); phase == "Running" {
				return nil
			}
		}
		return errors.Join(err, errors.New("the database does not run"))
	})
}
