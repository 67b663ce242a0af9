package delivery

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Recreators returns a blocker for each doomed object of the cluster that a Kustomization,
// HelmRelease or Application would put back.
func Recreators(ctx context.Context, cluster *kube.Cluster, decision lifecycle.Decision) ([]lifecycle.Blocker, error) {
	doomed := slices.DeleteFunc(decision.With(lifecycle.Delete), func(v lifecycle.Verdict) bool { return v.Site != lifecycle.Home })
	phases := map[string]lifecycle.Phase{}
	for i := range doomed {
		phases[doomed[i].UID] = doomed[i].Phase
	}
	managed := slices.DeleteFunc(doomed, func(v lifecycle.Verdict) bool {
		return v.Terminating() || !mayHaveParent(&v.Object) || isSet(v.Annotations[KustomizationKind.Group+"/reconcile"], "disabled")
	})
	if len(managed) == 0 {
		return nil, nil
	}
	parents, err := activeParents(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var blockers []lifecycle.Blocker
	for _, v := range managed {
		// A Helm manifest may give a cluster-scoped object any namespace.
		for _, parent := range parents[v.GroupKind().At("", v.Name)] {
			if phase, goes := phases[parent.By]; (v.Namespace == "" || v.Namespace == parent.Namespace) && parent.Confirms(&v.Object) && (!goes || phase > v.Phase) {
				blockers = append(blockers, lifecycle.Blocker{
					Ref: v.Ref, UID: v.UID, Reason: parent.name.String() + " would create it again",
					WayOut: "Remove it from Git, or suspend or destroy what delivers it. If Terraform manages that, give it a depends_on on this resource.",
				})
				break
			}
		}
	}
	return blockers, nil
}

func mayHaveParent(o *lifecycle.Object) bool {
	return o.Manager == "Flux" || o.Manager == "Argo CD" || o.Labels["app.kubernetes.io/instance"] != ""
}

type parentage struct {
	lifecycle.Delivery
	name lifecycle.Ref
}

// activeParents returns what the running deliverers keep in place, by kind and name.
func activeParents(ctx context.Context, cluster *kube.Cluster) (map[lifecycle.Ref][]parentage, error) {
	parents := map[lifecycle.Ref][]parentage{}
	for kind, deliverer := range deliverers {
		bodies, err := cluster.List(ctx, kind, "", "")
		if err != nil {
			return nil, err
		}
		for _, body := range bodies {
			if deliverer.elsewhere(body) || !heals(body) {
				continue
			}
			deliveries, err := deliverer.inventory(ctx, cluster, body)
			if err != nil {
				return nil, err
			}
			for _, delivery := range deliveries {
				key := delivery.GroupKind().At("", delivery.Name)
				parents[key] = append(parents[key], parentage{delivery, kube.RefTo(body)})
			}
		}
	}
	return parents, nil
}

// heals reports whether a deliverer, unasked, puts back what is deleted.
func heals(body *unstructured.Unstructured) bool {
	if body.GetDeletionTimestamp() != nil || IsSuspended(body) {
		return false
	}
	switch kube.RefTo(body).GroupKind() {
	case HelmReleaseKind:
		return kube.Text(body, "spec", "driftDetection", "mode") == "enabled"
	case kube.ArgoApplicationKind:
		_, automated := kube.Dig(body.Object, []string{"spec", "syncPolicy", "automated"})
		enabled, set, _ := unstructured.NestedBool(body.Object, "spec", "syncPolicy", "automated", "enabled")
		return automated && (enabled || !set)
	default:
		return true
	}
}
