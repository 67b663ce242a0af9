package delivery

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Flux's kinds.
var (
	KustomizationKind = lifecycle.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	GitRepositoryKind = lifecycle.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: "GitRepository"}
	HelmReleaseKind   = lifecycle.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
)

type fluxStatus struct {
	Status struct {
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
		History []struct {
			Name string `json:"name"`
		} `json:"history"`
	} `json:"status"`
}

func hasKubeConfig(body *unstructured.Unstructured) bool {
	_, has := kube.Dig(body.Object, []string{"spec", "kubeConfig"})
	return has
}

// IsSuspended reports whether Flux neither applies nor prunes for the object.
func IsSuspended(body *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(body.Object, "spec", "suspend")
	return suspended
}

// suspend is enough whatever prune and deletionPolicy say.
func suspend(body *unstructured.Unstructured) kube.Patch {
	if IsSuspended(body) {
		return nil
	}
	return kube.Patch{"spec": kube.Patch{"suspend": true}}
}

// parseInventoryID reads "<namespace>_<name>_<group>_<Kind>". In a name, "__" is a colon.
func parseInventoryID(id string) (lifecycle.Ref, bool) {
	parts := strings.Split(id, "_")
	last := len(parts) - 1
	if last < 3 {
		return lifecycle.Ref{}, false
	}
	name := strings.ReplaceAll(strings.Join(parts[1:last-1], "_"), "__", ":")
	return lifecycle.Ref{Namespace: parts[0], Name: name, Group: parts[last-1], Kind: parts[last]}, true
}

func kustomizationInventory(_ context.Context, _ *kube.Cluster, body *unstructured.Unstructured) ([]lifecycle.Delivery, error) {
	// As for Flux itself, an object with other labels has been taken over, or is a namesake.
	confirms := func(o *lifecycle.Object) bool {
		return o.Labels[KustomizationKind.Group+"/name"] == body.GetName() && o.Labels[KustomizationKind.Group+"/namespace"] == body.GetNamespace()
	}
	var deliveries []lifecycle.Delivery
	for _, entry := range kube.As[fluxStatus](body).Status.Inventory.Entries {
		ref, ok := parseInventoryID(entry.ID)
		if !ok {
			return nil, fmt.Errorf("the inventory of %s has an entry that cannot be read: %q", kube.RefTo(body), entry.ID)
		}
		deliveries = append(deliveries, lifecycle.Delivery{Ref: ref, By: string(body.GetUID()), Confirms: confirms})
	}
	return deliveries, nil
}

// helmReleaseInventory reads Helm's own storage, since a HelmRelease has an inventory only from Flux 2.8 on.
func helmReleaseInventory(ctx context.Context, cluster *kube.Cluster, body *unstructured.Unstructured) ([]lifecycle.Delivery, error) {
	target := kube.Text(body, "spec", "targetNamespace")
	name := cmp.Or(kube.Text(body, "spec", "releaseName"), strings.TrimPrefix(target+"-"+body.GetName(), "-"))
	if history := kube.As[fluxStatus](body).Status.History; len(history) > 0 {
		name = cmp.Or(history[0].Name, name) // long names are shortened
	}
	storage := cmp.Or(kube.Text(body, "status", "storageNamespace"), kube.Text(body, "spec", "storageNamespace"), body.GetNamespace())
	history, err := ReadHelmHistory(ctx, cluster, storage, name)
	if err != nil || len(history) == 0 {
		return nil, err
	}
	release, err := history.Deployed()
	if err != nil {
		return nil, err
	}
	objects, err := release.Objects()
	confirms := func(o *lifecycle.Object) bool {
		return o.Labels[HelmReleaseKind.Group+"/name"] == body.GetName() && o.Labels[HelmReleaseKind.Group+"/namespace"] == body.GetNamespace()
	}
	var deliveries []lifecycle.Delivery
	for _, object := range objects {
		ref := kube.RefTo(object.Unstructured)
		ref.Namespace = cmp.Or(ref.Namespace, target, body.GetNamespace())
		deliveries = append(deliveries, lifecycle.Delivery{Ref: ref, By: string(body.GetUID()), Confirms: confirms})
	}
	for _, secret := range history {
		deliveries = append(deliveries, lifecycle.Delivery{
			Ref: kube.RefTo(secret), By: string(body.GetUID()), Confirms: func(o *lifecycle.Object) bool { return o.UID == string(secret.GetUID()) },
		})
	}
	return deliveries, err
}

func fluxOptOut(o *lifecycle.Object) string {
	for _, mark := range [][2]string{{"prune", "disabled"}, {"reconcile", "disabled"}, {"ssa", "Ignore"}} {
		if key := KustomizationKind.Group + "/" + mark[0]; isSet(o.Labels[key], mark[1]) || isSet(o.Annotations[key], mark[1]) {
			return fmt.Sprintf("opts out: %s is %s", key, mark[1])
		}
	}
	return ""
}
