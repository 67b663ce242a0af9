package kube

import (
	"context"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Dig follows names and list indexes through decoded JSON.
func Dig(value any, steps []string) (any, bool) {
	for _, step := range steps {
		switch node := value.(type) {
		case map[string]any:
			value = node[step]
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(node) {
				return nil, false
			}
			value = node[index]
		default:
			return nil, false
		}
	}
	return value, value != nil
}

// Put sets the value at a path of decoded JSON, or removes it if the value is nil. It makes missing
// maps, but no list items.
func Put(node any, steps []string, value any) {
	if len(steps) == 0 {
		return
	}
	step, rest := steps[0], steps[1:]
	switch container := node.(type) {
	case map[string]any:
		switch {
		case len(rest) == 0 && value == nil:
			delete(container, step)
		case len(rest) == 0:
			container[step] = value
		case container[step] != nil:
			Put(container[step], rest, value)
		case value != nil && !slices.ContainsFunc(steps, isIndex):
			container[step] = map[string]any{}
			Put(container[step], rest, value)
		}
	case []any:
		index, err := strconv.Atoi(step)
		switch {
		case err != nil || index < 0 || index >= len(container):
		case len(rest) > 0:
			Put(container[index], rest, value)
		case value != nil:
			container[index] = value
		}
	}
}

func isIndex(step string) bool {
	_, err := strconv.Atoi(step)
	return err == nil
}

// Ignore marks fields of an object to be set when it is created, and then left alone.
func Ignore(object *unstructured.Unstructured, paths []string) {
	annotations := object.GetAnnotations()
	all := slices.Concat(strings.Fields(annotations[ignoredAnnotation]), paths)
	slices.Sort(all)
	object.SetAnnotations(with(annotations, ignoredAnnotation, strings.Join(slices.Compact(all), "\n")))
}

func ignoredPaths(object metav1.Object) [][]string {
	var paths [][]string
	for path := range strings.FieldsSeq(object.GetAnnotations()[ignoredAnnotation]) {
		if steps, err := lifecycle.SplitPath(path); err == nil {
			paths = append(paths, steps)
		}
	}
	return paths
}

// keepIgnored gives ignored fields their live values. Leaving them out would remove those that
// nobody else has written.
func (c *Cluster) keepIgnored(ctx context.Context, body *unstructured.Unstructured) error {
	paths := ignoredPaths(body)
	if len(paths) == 0 {
		return nil
	}
	live, err := c.Get(ctx, RefTo(body))
	if err != nil || live == nil || live.GetUID() != body.GetUID() {
		return err // the apply will report it
	}
	for _, path := range paths {
		value, _ := Dig(live.Object, path)
		Put(body.Object, path, value)
	}
	body.SetResourceVersion(live.GetResourceVersion())
	return nil
}

// supersede makes another tool's fields ours. An apply alone would leave those that only it set.
func (c *Cluster) supersede(ctx context.Context, object *lifecycle.Object, tools []string) error {
	return c.Edit(ctx, object.Ref, object.UID, func(live *unstructured.Unstructured) (Patch, error) {
		entries, theirs := live.GetManagedFields(), sets.New[string]()
		for i, entry := range entries {
			if entry.Subresource == "" && slices.ContainsFunc(tools, func(glob string) bool { return lifecycle.Glob(glob, entry.Manager) }) {
				// The library merges only updates.
				entries[i].Manager, entries[i].Operation = "superseded-"+strconv.Itoa(i), metav1.ManagedFieldsOperationUpdate
				theirs.Insert(entries[i].Manager)
			}
		}
		if theirs.Len() == 0 {
			return nil, nil
		}
		live.SetManagedFields(entries)
		err := csaupgrade.UpgradeManagedFields(live, theirs, fieldManager)
		return Patch{"metadata": Patch{"managedFields": live.GetManagedFields()}}, err
	})
}

// Pin annotates an object to be kept.
func Pin(object *unstructured.Unstructured) {
	object.SetAnnotations(with(object.GetAnnotations(), pruneAnnotation, "keep"))
}
