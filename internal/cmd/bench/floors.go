package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// floors measures what no provider can go below: the cluster's own work, and Terraform's.
func (b *bench) floors(ctx context.Context) error {
	fmt.Println("\nFloors")
	const tenants, objects = 50, 1000
	workspace, err := b.Workspace(ourTenants("floor", tenants)["main.tf"], nil)
	if err != nil {
		return err
	}
	for _, step := range []struct {
		label string // "" is not measured
		do    func() error
	}{
		{"", func() error { return terraform(ctx, workspace, "apply") }},
		{"deleting 50 tenants' namespaces, 10 at a time", func() error {
			return atATime(10, tenants, func(i int) error { return b.deleteNamespace(ctx, fmt.Sprint("floor-", i)) })
		}},
		{"", func() error {
			return cmp.Or(terraform(ctx, workspace, "destroy"), workspace.Write(ourTenants("floor", 0)["main.tf"]))
		}},
		{"a plan with no resource", func() error { return terraform(ctx, workspace, "plan") }},
		{"", func() error { return workspace.Write(inertResources(tenants)) }},
		{"applying 50 inert resources of a tenant's size", func() error { return terraform(ctx, workspace, "apply") }},
		{"", func() error {
			return cmp.Or(terraform(ctx, workspace, "destroy"), workspace.Write(inertResources(10*tenants)))
		}},
		{"applying 500 of them", func() error { return terraform(ctx, workspace, "apply") }},
		{"applying 1000 objects, 16 at a time", func() error {
			return sixteenAtATime(objects, func(i int) error { return b.Apply(ctx, objectText("floor", i)) })
		}},
		{"deleting them", func() error {
			kinds := []string{"ConfigMap", "Secret", "ServiceAccount", "Role"}
			return sixteenAtATime(objects, func(i int) error { return b.Delete(ctx, fmt.Sprintf("%s default/floor-%d", kinds[i%len(kinds)], i)) })
		}},
	} {
		began := time.Now()
		if err := step.do(); err != nil {
			return err
		}
		if step.label != "" {
			fmt.Printf("  %-50s %7.2f s\n", step.label, time.Since(began).Seconds())
		}
	}
	return nil
}

// inertResources call no server, and take as much room in the state as tenants do: Terraform
// writes all of the state again after each resource.
func inertResources(count int) string {
	return fmt.Sprintf(`resource "terraform_data" "all" {
  count            = %d
  triggers_replace = { for i in range(25) : "attribute${i}" => format("%%040d", count.index) }
}`, count)
}

// single compares the whole destroy of one tenant with the namespace controller's share of it.
func (b *bench) single(ctx context.Context) error {
	ours, err := b.median(ctx, workload{size: 1, ours: ourTenants}, "")
	if err != nil {
		return err
	}
	workspace, err := b.Workspace(ourTenants("single", 1)["main.tf"], nil)
	if err != nil {
		return err
	}
	if err := terraform(ctx, workspace, "apply"); err != nil {
		return err
	}
	began := time.Now()
	if err := b.deleteNamespace(ctx, "single-0"); err != nil {
		return err
	}
	floor := time.Since(began).Seconds()
	fmt.Printf("\nOne tenant: destroy takes %.2f s, and deleting its namespace by hand %.2f s; ratio %.2f\n", ours.seconds[2], floor, ours.seconds[2]/floor)
	return terraform(ctx, workspace, "destroy")
}

func terraform(ctx context.Context, workspace *testcluster.Workspace, command string) error {
	if printed, err := workspace.Run(ctx, command); err != nil {
		return fmt.Errorf("terraform %s: %w\n%s", command, err, printed)
	}
	return nil
}

// deleteNamespace watches, since polling would add its interval to the floor.
func (b *bench) deleteNamespace(ctx context.Context, name string) error {
	watcher, err := b.Client.CoreV1().Namespaces().Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name}))
	if err != nil {
		return err
	}
	defer watcher.Stop()
	if err := b.Delete(ctx, "Namespace "+name); err != nil {
		return err
	}
	for event := range watcher.ResultChan() {
		if event.Type == watch.Deleted {
			return nil
		}
	}
	return errors.New("the watch ended before the namespace did")
}
