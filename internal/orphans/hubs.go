package orphans

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

var secretKind = lifecycle.GroupKind{Kind: "Secret"}

func (s *search) fleet(ctx context.Context) error {
	namespaces, err := s.list(ctx, lifecycle.GroupKind{Kind: "Namespace"})
	if err != nil {
		return err
	}
	credentials, err := fleet.Credentials(ctx, s.cluster)
	if err != nil {
		return err
	}
	registrations, err := s.cluster.List(ctx, fleet.RegistrationKind, "", "")
	if err != nil {
		return err
	}
	objects, clusters := slices.Concat(namespaces, credentials), map[lifecycle.Ref]lifecycle.Ref{}
	for _, body := range registrations {
		if name := kube.Text(body, "status", "clusterName"); name != "" {
			objects, clusters[kube.RefTo(body)] = append(objects, *objectOf(body)), fleet.ClusterKind.At(body.GetNamespace(), name)
		}
	}
	return s.dangling(ctx, objects, func(o *lifecycle.Object) []lifecycle.Ref {
		if cluster, isFleets := fleet.ClusterOf(o); o.IsContainer && isFleets {
			return []lifecycle.Ref{cluster}
		} else if o.IsContainer || o.GroupKind() == fleet.RegistrationKind {
			return []lifecycle.Ref{clusters[o.Ref]}
		}
		owner := fleet.OwnerOf(o.Annotations)
		return []lifecycle.Ref{owner, clusters[owner]}
	}, "was made by Fleet for")
}

func (s *search) argo(ctx context.Context) error {
	applications, err := s.cluster.List(ctx, kube.ArgoApplicationKind, "", "")
	if err != nil || len(applications) == 0 {
		return err
	}
	secrets, err := s.cluster.List(ctx, secretKind, "", "argocd.argoproj.io/secret-type=cluster")
	if err != nil {
		return err
	}
	for _, application := range applications {
		wanted := delivery.DestinationOf(application)
		// Until its controller has seen it, an Application outside Argo CD's namespace does not say which that is.
		anywhere := kube.Text(application, "status", "controllerNamespace") == ""
		if wanted.IsRemote() && !slices.ContainsFunc(secrets, func(secret *unstructured.Unstructured) bool {
			data := kube.As[corev1.Secret](secret).Data
			return (anywhere || secret.GetNamespace() == wanted.Controller) &&
				wanted.Is(delivery.Destination{Name: string(data["name"]), Server: strings.TrimSuffix(string(data["server"]), "/")})
		}) {
			s.add(objectOf(application), "delivers to %s, which has no cluster Secret", cmp.Or(wanted.Name, wanted.Server))
		}
	}
	return nil
}

func (s *search) flux(ctx context.Context) error {
	var consumers []lifecycle.Object
	secrets := map[lifecycle.Ref][]lifecycle.Ref{}
	for _, kind := range []lifecycle.GroupKind{delivery.KustomizationKind, delivery.HelmReleaseKind} {
		bodies, err := s.cluster.List(ctx, kind, "", "")
		if err != nil {
			return err
		}
		for _, body := range bodies {
			if name := kube.Text(body, "spec", "kubeConfig", "secretRef", "name"); name != "" {
				consumers, secrets[kube.RefTo(body)] = append(consumers, *objectOf(body)), []lifecycle.Ref{secretKind.At(body.GetNamespace(), name)}
			}
		}
	}
	return s.dangling(ctx, consumers, func(o *lifecycle.Object) []lifecycle.Ref { return secrets[o.Ref] }, "reaches its cluster through")
}
