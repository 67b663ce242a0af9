package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// floors measures what no provider can go below: the cluster's own work, and Terraform's.
func (b *bench) floors(ctx context.Context) error {
	fmt.Println("\nFloors")
	const tenants, objects = 50, 1000
	workspace, err := b.Workspace(ourTenants("floor", tenants)["main.tf"], nil)
	if err != nil {
		return err
	}
	terraform := func(args ...string) error {
		if printed, err := workspace.Run(ctx, args...); err != nil {
			return fmt.Errorf("terraform %q: %w\n%s", args, err, printed)
		}
		return nil
	}
	for _, step := range []struct {
		label string // "" is not measured
		do    func() error
	}{
		{"", func() error { return terraform("apply") }},
		{"deleting 50 tenants' namespaces, 10 at a time", func() error {
			return atATime(10, tenants, func(i int) error { return b.deleteNamespace(ctx, fmt.Sprint("floor-", i)) })
		}},
		{"", func() error { return cmp.Or(terraform("destroy"), workspace.Write(ourTenants("floor", 0)["main.tf"])) }},
		{"a plan with no resource", func() error { return terraform("plan") }},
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
