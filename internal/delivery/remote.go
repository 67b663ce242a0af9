package delivery

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Delivered returns the live objects that a Kustomization, HelmRelease or Application has applied to
// the cluster given, which need not be its own.
func Delivered(ctx context.Context, target *kube.Cluster, deliverer *unstructured.Unstructured) ([]lifecycle.Object, error) {
	deliveries, err := deliverers[kube.RefTo(deliverer).GroupKind()].inventory(ctx, target, deliverer)
	if err != nil {
		return nil, err
	}
	return Confirmed(ctx, target, deliveries)
}

// Confirmed returns the live objects that the deliveries really mean.
func Confirmed(ctx context.Context, cluster *kube.Cluster, deliveries []lifecycle.Delivery) ([]lifecycle.Object, error) {
	refs := make([]lifecycle.Ref, len(deliveries))
	for i, delivery := range deliveries {
		namespaced, _, err := cluster.Namespaced(ctx, delivery.GroupKind(), false)
		if err != nil {
			return nil, err
		}
		if refs[i] = delivery.Ref; !namespaced {
			refs[i].Namespace = ""
		}
	}
	live, err := cluster.Observe(ctx, refs)
	var objects []lifecycle.Object
	for i, ref := range refs {
		if object, exists := live[ref]; exists && deliveries[i].Confirms(&object) {
			objects = append(objects, object)
		}
	}
	return objects, err
}

// Stop keeps a deliverer from applying and from pruning. Any other object it leaves alone.
func Stop(ctx context.Context, cluster *kube.Cluster, object lifecycle.Object) error {
	disarm := deliverers[object.GroupKind()].disarm
	if disarm == nil {
		return nil
	}
	return cluster.Edit(ctx, object.Ref, object.UID, func(live *unstructured.Unstructured) (kube.Patch, error) { return disarm(live), nil })
}
