package testcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Snapshot is every object of a cluster but its Events, by a name such as "ConfigMap acme/settings".
type Snapshot map[string]Entry

// Entry is what a snapshot compares of an object.
type Entry struct {
	UID         string
	Terminating bool
	Marked      bool   // as some resource's
	Subjects    string // of a binding
}

// Snapshot lists every kind. A list that fails is an error.
func (c *Cluster) Snapshot(ctx context.Context) (Snapshot, error) {
	kinds, err := c.kinds()
	if err != nil {
		return nil, err
	}
	snapshot := Snapshot{}
	var mutex sync.Mutex
	var group errgroup.Group
	group.SetLimit(8)
	for _, kind := range kinds {
		if !slices.Contains(kind.Verbs, "list") || !slices.Contains(kind.Verbs, "delete") || kind.Kind == "Event" {
			continue
		}
		group.Go(func() error {
			entries, err := c.entries(ctx, kind)
			if apierrors.IsNotFound(err) { // its CRD has just gone
				return nil
			}
			if err != nil {
				return fmt.Errorf("list %s: %w", kind.resource, err)
			}
			mutex.Lock()
			defer mutex.Unlock()
			maps.Copy(snapshot, entries)
			return nil
		})
	}
	return snapshot, group.Wait()
}

func (c *Cluster) entries(ctx context.Context, kind servedKind) (Snapshot, error) {
	entries := Snapshot{}
	if strings.HasSuffix(kind.Kind, "RoleBinding") {
		list, err := c.Dynamic.Resource(kind.resource).List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < len(list.Items); i++ {
			entries.add(kind.Kind, &list.Items[i], fmt.Sprint(list.Items[i].Object["subjects"]))
		}
		return entries, err
	}
	list, err := c.metadata.Resource(kind.resource).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		entries.add(kind.Kind, &list.Items[i], "")
	}
	return entries, err
}

const automanagedLabel = "kube-aggregator.kubernetes.io/automanaged"

func nameOf(kind string, object metav1.Object) string {
	return kind + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

func (s Snapshot) add(kind string, object metav1.Object, subjects string) {
	// The API server keeps one of these for each CRD's group, a moment behind it.
	if kind == "APIService" && object.GetLabels()[automanagedLabel] == "true" {
		return
	}
	s[nameOf(kind, object)] = Entry{
		UID: string(object.GetUID()), Terminating: object.GetDeletionTimestamp() != nil, Subjects: subjects,
		// Controllers copy labels to Endpoints, and annotations to ReplicaSets, but never both.
		Marked: object.GetLabels()["kubelifecycle.io/stamp"] != "" && object.GetAnnotations()["kubelifecycle.io/record"] != "",
	}
}

// Diff returns a sorted line for each difference: "+ name", "- name", or "~ name" for another UID,
// mark or subject, or a deletion begun.
func (s Snapshot) Diff(later Snapshot) []string {
	var lines []string
	for name, entry := range later {
		if was, existed := s[name]; !existed {
			lines = append(lines, "+ "+name)
		} else if was != entry {
			lines = append(lines, "~ "+name)
		}
	}
	for name := range s {
		if _, exists := later[name]; !exists {
			lines = append(lines, "- "+name)
		}
	}
	slices.Sort(lines)
	return lines
}

// Restore removes by force all that is not in the snapshot, so that the next test can use the cluster.
func (c *Cluster) Restore(ctx context.Context, baseline Snapshot) error {
	defer c.forgetKinds()
	return Eventually(ctx, 30*time.Second, func() error {
		// These can make every other request fail.
		for _, kind := range []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"} {
			objects, _ := c.List(ctx, kind)
			for i := range objects {
				if name := nameOf(kind, &objects[i]); baseline[name].UID == "" && objects[i].GetLabels()[automanagedLabel] == "" {
					c.force(ctx, name)
				}
			}
		}
		now, err := c.Snapshot(ctx)
		if err != nil {
			return err
		}
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(name string) bool { return baseline[name].UID != "" })
		var namespaces []string
		for _, name := range names {
			if c.force(ctx, name); strings.HasPrefix(name, "Namespace ") {
				namespaces = append(namespaces, name)
			}
		}
		for _, name := range namespaces { // which spares the namespace controller's five seconds
			if namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, strings.TrimPrefix(name, "Namespace "), metav1.GetOptions{}); err == nil {
				namespace.Spec.Finalizers = nil
				_, _ = c.Client.CoreV1().Namespaces().Finalize(ctx, namespace, metav1.UpdateOptions{})
			}
		}
		if diff := baseline.Diff(now); len(diff) > 0 {
			// A controller that has not heard of an owner's end yet makes its objects again.
			return errors.Join(fmt.Errorf("the cluster is not as it was: %q", diff), c.awaitControllers(ctx))
		}
		return nil
	})
}

// awaitControllers returns once the controller manager has heard of a change made now: it has
// collected an object whose owner never existed.
func (c *Cluster) awaitControllers(ctx context.Context) error {
	configMaps := c.Client.CoreV1().ConfigMaps("kube-public")
	garbage, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "garbage-", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: "absent"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return Eventually(ctx, 5*time.Second, func() error {
		if _, err := configMaps.Get(ctx, garbage.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the garbage collector is behind"), err)
		}
		return nil
	})
}

// force ignores errors, since Restore looks again.
func (c *Cluster) force(ctx context.Context, name string) {
	if resource, base, err := c.at(name); err == nil {
		_ = resource.Delete(ctx, base, metav1.DeleteOptions{GracePeriodSeconds: new(int64), PropagationPolicy: new(metav1.DeletePropagationBackground)})
		if !strings.HasPrefix(name, "CustomResourceDefinition ") { // its finalizer removes its instances
			_ = c.Patch(ctx, name, `{"metadata":{"finalizers":null}}`)
		}
	}
}
