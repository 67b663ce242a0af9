package fleet

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// OnHub returns what Fleet has made on the hub for a Cluster, which may itself be gone. Its tokens
// and registrations may be gone too, so the caller names those that it knows of.
func OnHub(ctx context.Context, hub *kube.Cluster, cluster lifecycle.Ref, owners []lifecycle.Ref) ([]lifecycle.Object, error) {
	names, err := Registrations(ctx, hub, cluster)
	if err != nil {
		return nil, err
	}
	credentials, err := Credentials(ctx, hub)
	if err != nil {
		return nil, err
	}
	namespace := kube.NamespaceRef(ClusterNamespace(cluster))
	owners = append(slices.Clone(owners), TokenKind.At(cluster.Namespace, Join("import-token", cluster.Name)))
	for _, name := range names {
		owners = append(owners, RegistrationKind.At(cluster.Namespace, name))
	}
	for i := range credentials { // a registration's bindings give it away after it has gone
		o := &credentials[i]
		if owner := OwnerOf(o.Annotations); owner.GroupKind() == RegistrationKind && o.Group == rbacv1.GroupName &&
			slices.ContainsFunc(o.Parts, func(part lifecycle.Part) bool { return part.Container == namespace }) {
			owners = append(owners, owner)
		}
	}
	found := slices.DeleteFunc(credentials, func(o lifecycle.Object) bool { return !slices.Contains(owners, OwnerOf(o.Annotations)) })

	live, err := hub.Observe(ctx, append(owners, namespace, BundleKind.At(cluster.Namespace, Join(Agent, cluster.Name))))
	if err != nil {
		return nil, err
	}
	for ref, object := range live {
		if _, isFleets := ClusterOf(&object); ref == namespace && isFleets {
			deployments, err := hub.ListMetadata(ctx, DeploymentKind, namespace.Name, "")
			if err != nil {
				return nil, err
			}
			found = append(append(found, object), deployments...)
		} else if ref != namespace && (ref.GroupKind() != BundleKind || OwnerOf(object.Annotations) == cluster || len(object.Owners) > 0) {
			found = append(found, object)
		}
	}
	return found, nil
}

// Uninstallable returns the BundleDeployments whose resources a connected agent removes when they go.
func Uninstallable(ctx context.Context, hub *kube.Cluster, cluster lifecycle.Ref) ([]*unstructured.Unstructured, error) {
	deployments, err := hub.List(ctx, DeploymentKind, ClusterNamespace(cluster), "")
	return slices.DeleteFunc(deployments, func(body *unstructured.Unstructured) bool {
		keeps, _, _ := unstructured.NestedBool(body.Object, "spec", "options", "keepResources")
		return keeps || body.GetName() == Join(Agent, cluster.Name)
	}), err
}

// RanchersOwner returns Rancher's cluster of which this one is, or would become, the copy. It is zero if there is none.
func RanchersOwner(ctx context.Context, hub *kube.Cluster, cluster lifecycle.Ref) (lifecycle.Ref, error) {
	candidates := []lifecycle.Ref{RancherKind.At(cluster.Namespace, cluster.Name)}
	body, err := hub.Get(ctx, cluster)
	if err != nil {
		return lifecycle.Ref{}, err
	}
	if body != nil && OwnerOf(body.GetAnnotations()).GroupKind() == RancherKind {
		candidates = append(candidates, OwnerOf(body.GetAnnotations()))
	}
	live, err := hub.Observe(ctx, candidates)
	for ref := range live {
		return ref, err
	}
	return lifecycle.Ref{}, err
}
