// Command bench measures the provider beside what it is compared with, on one cluster in one run.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

const rounds = 5

const oneTenant = `terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}
resource "kubelifecycle_tenant" "acme" {
  name              = %q
  service_accounts  = ["deployer"]
  members           = [{ kind = "Group", name = "devs", role = "admin" }, { kind = "Group", name = "auditors", role = "view" }]
  quota             = { "requests.cpu" = "8" }
  default_requests  = { cpu = "100m" }
  network_isolation = true
}`

func main() { testcluster.Main(bench) }

func bench(ctx context.Context, rig *testcluster.Rig) error {
	workspace, err := rig.Workspace("", nil)
	if err != nil {
		return err
	}
	terraform := func(args ...string) func() error {
		return func() error {
			if output, err := workspace.Run(ctx, args...); err != nil {
				return fmt.Errorf("terraform %q: %w\n%s", args, err, output)
			}
			return nil
		}
	}
	// Each tenant has a new name: the namespace controller's delay may still be running for an old one.
	apply := func(name string) func() error {
		return func() error { return errors.Join(workspace.Write(fmt.Sprintf(oneTenant, name)), terraform("apply")()) }
	}
	var floors, destroys []time.Duration
	for round := range rounds {
		byHand := fmt.Sprint("by-hand-", round)
		floor, floorErr := timed(apply(byHand), func() error { return deleteNamespace(ctx, rig, byHand) })
		clearErr := terraform("destroy")()
		destroy, destroyErr := timed(apply(fmt.Sprint("destroyed-", round)), terraform("destroy"))
		if err := errors.Join(floorErr, clearErr, destroyErr); err != nil {
			return err
		}
		floors, destroys = append(floors, floor), append(destroys, destroy)
	}
	floor, destroy := median(floors), median(destroys)
	fmt.Printf("One tenant, median of %d\n  namespace controller alone  %.2f s\n  terraform destroy           %.2f s  (%+.2f s, ratio %.2f)\n",
		rounds, floor, destroy, destroy-floor, destroy/floor)
	return nil
}

func timed(prepare, measure func() error) (time.Duration, error) {
	if err := prepare(); err != nil {
		return 0, err
	}
	began := time.Now()
	err := measure()
	return time.Since(began), err
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// deleteNamespace watches, since polling would add its interval to the floor.
func deleteNamespace(ctx context.Context, rig *testcluster.Rig, name string) error {
	watcher, err := rig.Client.CoreV1().Namespaces().Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name}))
	if err != nil {
		return err
	}
	defer watcher.Stop()
	if err := rig.Delete(ctx, "Namespace "+name); err != nil {
		return err
	}
	for event := range watcher.ResultChan() {
		if event.Type == watch.Deleted {
			return nil
		}
	}
	return errors.New("the watch ended before the namespace did")
}
