package testcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Furniture names the two objects that controllers put in every namespace, a moment after its creation.
func Furniture(namespace string) []string {
	return []string{"ServiceAccount " + namespace + "/default", "ConfigMap " + namespace + "/kube-root-ca.crt"}
}

// AtRest returns nil if Kubernetes' own controllers have no object left to create or collect. A
// snapshot that is compared later has to be taken after that, or their work counts as the provider's.
func (c *Cluster) AtRest(ctx context.Context) error {
	return errors.Join(c.furnished(ctx), c.podsCreated(ctx), c.endpointsCreated(ctx), c.volumesCreated(ctx), c.garbageCollected(ctx))
}

// each checks the objects of some kinds, but for those that wait for a finalizer or their contents to go.
func (c *Cluster) each(ctx context.Context, check func(object *unstructured.Unstructured) error, kinds ...string) error {
	for _, kind := range kinds {
		objects, err := c.List(ctx, kind)
		if err != nil {
			return err
		}
		for i := range objects {
			object := &objects[i]
			if object.GetDeletionTimestamp() != nil && (kind != "Pod" || len(object.GetFinalizers()) > 0) {
				continue
			}
			if err := check(object); err != nil {
				return fmt.Errorf("%s: %w", nameOf(kind, object), err)
			}
		}
	}
	return nil
}

func (c *Cluster) exists(ctx context.Context, names ...string) error {
	for _, name := range names {
		if object, err := c.Get(ctx, name); object == nil {
			return errors.Join(fmt.Errorf("there is no %s", name), err)
		}
	}
	return nil
}

func (c *Cluster) furnished(ctx context.Context) error {
	return c.each(ctx, func(namespace *unstructured.Unstructured) error {
		return c.exists(ctx, Furniture(namespace.GetName())...)
	}, "Namespace")
}

func (c *Cluster) podsCreated(ctx context.Context) error {
	return c.each(ctx, func(workload *unstructured.Unstructured) error {
		number := func(path ...string) int64 {
			value, _, _ := unstructured.NestedInt64(workload.Object, path...)
			return value
		}
		if number("status", "observedGeneration") != workload.GetGeneration() || number("status", "updatedReplicas") < number("spec", "replicas") {
			return errors.New("it lacks pods")
		}
		return nil
	}, "Deployment", "StatefulSet")
}

func (c *Cluster) endpointsCreated(ctx context.Context) error {
	endpointSlices, err := c.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return c.each(ctx, func(service *unstructured.Unstructured) error {
		if selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector"); len(selector) == 0 {
			return nil
		}
		if !slices.ContainsFunc(endpointSlices.Items, func(slice discoveryv1.EndpointSlice) bool { return metav1.IsControlledBy(&slice, service) }) {
			return errors.New("it has no EndpointSlice")
		}
		return c.exists(ctx, nameOf("Endpoints", service))
	}, "Service")
}

func (c *Cluster) volumesCreated(ctx context.Context) error {
	return c.each(ctx, func(claim *unstructured.Unstructured) error {
		class, _, _ := unstructured.NestedString(claim.Object, "spec", "storageClassName")
		phase, _, _ := unstructured.NestedString(claim.Object, "status", "phase")
		if IsLocal() && class == "standard" && phase == string(corev1.ClaimPending) { // kind's class waits for a pod
			return errors.New("it has no volume")
		}
		return nil
	}, "PersistentVolumeClaim")
}

func (c *Cluster) garbageCollected(ctx context.Context) error {
	return c.each(ctx, func(object *unstructured.Unstructured) error {
		if object.GetDeletionTimestamp() != nil {
			return errors.New("it is stopping")
		}
		reference := metav1.GetControllerOf(object)
		if reference == nil || reference.Kind == "Node" {
			return nil
		}
		owner, err := c.Get(ctx, reference.Kind+" "+object.GetNamespace()+"/"+reference.Name)
		if err == nil && (owner == nil || owner.GetUID() != reference.UID) {
			return errors.New("its owner is gone")
		}
		return err
	}, "ReplicaSet", "ControllerRevision", "Pod", "EndpointSlice")
}
