package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const (
	pageSize = 1000
	// getsPerList is about how many single reads cost as much as one page of a list.
	getsPerList = 8
)

// page is one page of a list.
type page struct {
	kind     *kind
	resource schema.GroupVersionResource
	objects  []metav1.Object
	next     string
	version  string
}

func (c *Cluster) readPage(ctx context.Context, groupKind lifecycle.GroupKind, namespace string, whole bool, options metav1.ListOptions) (page, error) {
	options.Limit = pageSize
	return withKind(ctx, c, groupKind, func(ctx context.Context, k *kind, resource schema.GroupVersionResource) (page, error) {
		p := page{kind: k, resource: resource}
		if whole {
			list, err := c.dynamic.Resource(resource).Namespace(namespace).List(ctx, options)
			if err != nil {
				return p, err
			}
			for i := range list.Items {
				p.objects = append(p.objects, &list.Items[i])
			}
			p.next, p.version = list.GetContinue(), list.GetResourceVersion()
			return p, nil
		}
		list, err := c.metadata.Resource(resource).Namespace(namespace).List(ctx, options)
		if err != nil {
			return p, err
		}
		for i := range list.Items {
			p.objects = append(p.objects, &list.Items[i])
		}
		p.next, p.version = list.Continue, list.ResourceVersion
		return p, nil
	})
}

// listAll converts a whole list page by page, so that only one page is ever held. It starts over if
// the server forgets the list in between. A kind that is not served has no objects.
func listAll[T any](ctx context.Context, c *Cluster, groupKind lifecycle.GroupKind, namespace string, whole bool,
	options metav1.ListOptions, convert func(*kind, metav1.Object) T,
) (results []T, last page, err error) {
	for restarts := 0; ; {
		last, err = c.readPage(ctx, groupKind, namespace, whole, options)
		switch {
		case errors.Is(err, errNotServed):
			return nil, page{}, nil
		case apierrors.IsResourceExpired(err) && restarts < 5:
			results, options.Continue, restarts = nil, "", restarts+1
			continue
		case err != nil:
			return nil, last, err
		}
		for _, object := range last.objects {
			results = append(results, convert(last.kind, object))
		}
		if options.Continue = last.next; last.next == "" {
			return results, last, nil
		}
	}
}

// List returns the whole objects of a kind; "" is every namespace.
func (c *Cluster) List(ctx context.Context, kind lifecycle.GroupKind, namespace, labelSelector string) ([]*unstructured.Unstructured, error) {
	bodies, _, err := listAll(ctx, c, kind, namespace, true, metav1.ListOptions{LabelSelector: labelSelector}, asBody)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", kind.Kind, err)
	}
	return bodies, nil
}

func asBody(_ *kind, object metav1.Object) *unstructured.Unstructured {
	body, _ := object.(*unstructured.Unstructured)
	return body
}

// get reads one object, and returns nil if it is certainly absent.
func (c *Cluster) get(ctx context.Context, ref lifecycle.Ref, whole bool) (*kind, metav1.Object, error) {
	var found *kind
	object, err := withKind(ctx, c, ref.GroupKind(), func(ctx context.Context, k *kind, resource schema.GroupVersionResource) (metav1.Object, error) {
		found = k
		if whole {
			return c.dynamic.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		}
		return c.metadata.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	})
	if isAbsent(err) || errors.Is(err, errNotServed) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return found, object, nil
}

// Get returns a whole object, or nil if it is certainly absent.
func (c *Cluster) Get(ctx context.Context, ref lifecycle.Ref) (*unstructured.Unstructured, error) {
	k, object, err := c.get(ctx, ref, true)
	return asBody(k, object), err
}

// fetch reads many objects, by list where that is cheaper, and calls found for each that exists.
// Calls do not overlap.
func (c *Cluster) fetch(ctx context.Context, refs []lifecycle.Ref, whole func(lifecycle.GroupKind) bool, found func(*kind, metav1.Object)) error {
	var mutex sync.Mutex
	report := func(k *kind, object metav1.Object) {
		mutex.Lock()
		defer mutex.Unlock()
		found(k, object)
	}
	groups := map[lifecycle.Ref]map[string]bool{}
	for _, ref := range refs {
		name := ref.Name
		if ref.Name = ""; groups[ref] == nil {
			groups[ref] = map[string]bool{}
		}
		groups[ref][name] = true
	}
	errs := lifecycle.Each(slices.Collect(maps.Keys(groups)), func(group lifecycle.Ref) error {
		names := groups[group]
		var options metav1.ListOptions
		for pages := len(names) / getsPerList; pages > 0 && len(names) > 0; pages-- {
			p, err := c.readPage(ctx, group.GroupKind(), group.Namespace, whole(group.GroupKind()), options)
			if errors.Is(err, errNotServed) {
				return nil
			}
			if err != nil {
				break // single reads may be allowed where a list is not, and name what fails
			}
			for _, object := range p.objects {
				if names[object.GetName()] {
					delete(names, object.GetName())
					report(p.kind, object)
				}
			}
			if options.Continue = p.next; p.next == "" {
				return nil
			}
		}
		return cmp.Or(lifecycle.Each(slices.Sorted(maps.Keys(names)), func(name string) error {
			k, object, err := c.get(ctx, refOf(group.GroupKind(), group.Namespace, name), whole(group.GroupKind()))
			if object != nil {
				report(k, object)
			}
			return err
		})...)
	})
	return cmp.Or(errs...)
}

// Observe implements lifecycle.Site.
func (c *Cluster) Observe(ctx context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]lifecycle.Object, error) {
	live := make(map[lifecycle.Ref]lifecycle.Object, len(refs))
	err := c.fetch(ctx, refs, func(lifecycle.GroupKind) bool { return false }, func(k *kind, meta metav1.Object) {
		object := c.observed(k, meta)
		live[object.Ref] = object
	})
	return live, err
}

func (c *Cluster) observed(k *kind, meta metav1.Object) lifecycle.Object {
	object := c.newItem(k, meta).Object
	fingerprint(&object, meta.GetManagedFields(), ignoredPaths(meta))
	return object
}

// Bodies returns those of the objects that exist, whole.
func (c *Cluster) Bodies(ctx context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]*unstructured.Unstructured, error) {
	bodies := make(map[lifecycle.Ref]*unstructured.Unstructured, len(refs))
	err := c.fetch(ctx, refs, func(lifecycle.GroupKind) bool { return true }, func(k *kind, object metav1.Object) {
		bodies[refOf(k.GroupKind, object.GetNamespace(), object.GetName())] = asBody(k, object)
	})
	return bodies, err
}

// LacksClusterRole reports whether a ClusterRole is certainly absent. Many tenants ask for the same few.
func (c *Cluster) LacksClusterRole(ctx context.Context, name string) (bool, error) {
	errAbsent := errors.New("absent")
	_, err := c.roles.get(name, func() (struct{}, error) {
		_, role, err := c.get(ctx, refOf(clusterRoleKind, "", name), false)
		if err == nil && role == nil {
			err = errAbsent
		}
		return struct{}{}, err
	})
	if errors.Is(err, errAbsent) || apierrors.IsForbidden(err) { // one may bind a role without reading it
		return errors.Is(err, errAbsent), nil
	}
	return false, err
}

// Lookup answers Helm's template function: an object, a list if the ref has no name, or an empty map.
func (c *Cluster) Lookup(ctx context.Context, ref lifecycle.Ref, version string) (map[string]any, error) {
	content, err := withKind(ctx, c, ref.GroupKind(), func(ctx context.Context, k *kind, _ schema.GroupVersionResource) (runtime.Unstructured, error) {
		if !slices.Contains(k.versions, version) {
			return nil, errNotServed
		}
		if !k.namespaced {
			ref.Namespace = ""
		}
		resource := c.dynamic.Resource(k.at(version)).Namespace(ref.Namespace)
		if ref.Name == "" {
			return resource.List(ctx, metav1.ListOptions{})
		}
		return resource.Get(ctx, ref.Name, metav1.GetOptions{})
	})
	if isAbsent(err) || errors.Is(err, errNotServed) {
		return map[string]any{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", ref, err)
	}
	return content.UnstructuredContent(), nil
}
