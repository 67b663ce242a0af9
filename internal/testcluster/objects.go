package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
)

// servedKind is a kind at its preferred version.
type servedKind struct {
	metav1.APIResource
	resource schema.GroupVersionResource
}

// kinds leaves out the kinds of aggregated APIs that are down.
func (c *Cluster) kinds() ([]servedKind, error) {
	lists, err := c.Client.Discovery().ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	var kinds []servedKind
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, resource := range list.APIResources {
			kinds = append(kinds, servedKind{resource, version.WithResource(resource.Name)})
		}
	}
	return kinds, nil
}

// kind trusts discovery for a few seconds, since simulators ask many times a second.
func (c *Cluster) kind(matches func(servedKind) bool) (servedKind, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	i := slices.IndexFunc(c.served, matches)
	if age := time.Since(c.discoveredAt); i >= 0 && (age < 5*time.Second || scheme.Scheme.IsGroupRegistered(c.served[i].resource.Group)) {
		return c.served[i], nil
	}
	var err error
	c.served, err = c.kinds()
	c.discoveredAt = time.Now()
	if i = slices.IndexFunc(c.served, matches); i < 0 {
		return servedKind{}, cmp.Or(err, errNoKind)
	}
	return c.served[i], nil
}

// forgetKinds is for when a version may have gone.
func (c *Cluster) forgetKinds() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.discoveredAt = time.Time{}
}

var errNoKind = errors.New("the cluster serves no such kind")

// Apply applies YAML as a stranger would, waiting for kinds and namespaces that have just been made.
func (c *Cluster) Apply(ctx context.Context, text string) error {
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader("---\n"+text), 4096); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object.Object == nil {
			continue
		}
		var final error
		err := Eventually(ctx, 20*time.Second, func() error {
			err := c.apply(ctx, &object)
			if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
				final, err = err, nil
			}
			return err
		})
		if err = errors.Join(err, final); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func (c *Cluster) apply(ctx context.Context, object *unstructured.Unstructured) error {
	wanted := object.GroupVersionKind()
	kind, err := c.kind(func(k servedKind) bool { return k.Kind == wanted.Kind && k.resource.Group == wanted.Group })
	if err != nil {
		return err
	}
	_, err = c.Dynamic.Resource(wanted.GroupVersion().WithResource(kind.Name)).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "stranger", Force: true})
	return err
}

// at resolves a name such as "ConfigMap acme/settings" or "Namespace acme".
func (c *Cluster) at(name string) (dynamic.ResourceInterface, string, error) {
	kindName, path, _ := strings.Cut(name, " ")
	namespace, base, namespaced := strings.Cut(path, "/")
	if !namespaced {
		namespace, base = "", path
	}
	kind, err := c.kind(func(k servedKind) bool { return k.Kind == kindName })
	return c.Dynamic.Resource(kind.resource).Namespace(namespace), base, err
}

// Get returns the object with a name such as "ConfigMap acme/settings", or nil if there is none.
func (c *Cluster) Get(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	get := func() (*unstructured.Unstructured, error) {
		resource, base, err := c.at(name)
		if err != nil {
			return nil, err
		}
		return resource.Get(ctx, base, metav1.GetOptions{})
	}
	object, err := get()
	if apierrors.IsUnexpectedServerError(err) { // a 404 for the version, not for the object
		c.forgetKinds()
		object, err = get()
	}
	if apierrors.IsNotFound(err) || errors.Is(err, errNoKind) {
		return nil, nil
	}
	return object, err
}

// List returns the objects under a name such as "Pod acme/", or "Pod" for all.
func (c *Cluster) List(ctx context.Context, name string) ([]unstructured.Unstructured, error) {
	resource, _, err := c.at(name)
	if err != nil {
		return nil, err
	}
	list, err := resource.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Patch sends a JSON merge patch, as kubectl patch would.
func (c *Cluster) Patch(ctx context.Context, name, patch string, subresource ...string) error {
	resource, base, err := c.at(name)
	if err == nil {
		_, err = resource.Patch(ctx, base, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"}, subresource...)
	}
	return err
}

// Delete starts an object's deletion.
func (c *Cluster) Delete(ctx context.Context, name string) error {
	resource, base, err := c.at(name)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, base, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}
