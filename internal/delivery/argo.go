package delivery

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// InCluster is how Argo CD names the cluster that it runs in.
const InCluster = "https://kubernetes.default.svc"

const trackingAnnotation = "argocd.argoproj.io/tracking-id"

// Destination is a cluster, as an Application or a cluster Secret names it.
type Destination struct {
	Name, Server string
	// Controller is the namespace of the Argo CD that serves the Application, and so of its cluster Secrets.
	Controller string
}

// DestinationOf returns where an Application delivers to.
func DestinationOf(application *unstructured.Unstructured) Destination {
	return Destination{
		Name:       kube.Text(application, "spec", "destination", "name"),
		Server:     strings.TrimSuffix(kube.Text(application, "spec", "destination", "server"), "/"),
		Controller: cmp.Or(kube.Text(application, "status", "controllerNamespace"), application.GetNamespace()),
	}
}

// Is reports whether the two agree in name or in server.
func (d Destination) Is(other Destination) bool {
	return (d.Name != "" && d.Name == other.Name) || (d.Server != "" && d.Server == other.Server)
}

// IsRemote reports whether it is another cluster than Argo CD's own.
func (d Destination) IsRemote() bool {
	return !d.Is(Destination{Name: "in-cluster", Server: InCluster})
}

func hasRemoteDestination(body *unstructured.Unstructured) bool {
	return DestinationOf(body).IsRemote()
}

func applicationInventory(_ context.Context, _ *kube.Cluster, body *unstructured.Unstructured) ([]lifecycle.Delivery, error) {
	// Outside Argo CD's own namespace, an Application is tracked with its namespace.
	names := []string{body.GetName(), body.GetNamespace() + "_" + body.GetName()}
	confirms := func(o *lifecycle.Object) bool {
		if id := o.Annotations[trackingAnnotation]; id != "" {
			application, _, _ := strings.Cut(id, ":")
			return slices.Contains(names, application) && strings.HasSuffix(id, "/"+o.Name)
		}
		return slices.Contains(names, o.Labels["app.kubernetes.io/instance"]) || slices.Contains(names, o.Labels["argocd.argoproj.io/instance"]) // before 3.0
	}
	var deliveries []lifecycle.Delivery
	for _, ref := range kube.As[struct {
		Status struct {
			Resources []lifecycle.Ref `json:"resources"`
		} `json:"status"`
	}](body).Status.Resources {
		deliveries = append(deliveries, lifecycle.Delivery{Ref: ref, By: string(body.GetUID()), Confirms: confirms})
	}
	return deliveries, nil
}

// disarmApplication stops automatic syncs, and removes the finalizers that prune and run hooks.
func disarmApplication(body *unstructured.Unstructured) kube.Patch {
	finalizers := slices.DeleteFunc(body.GetFinalizers(), func(name string) bool { return strings.Contains(name, "finalizer.argocd.argoproj.io") })
	_, automated := kube.Dig(body.Object, []string{"spec", "syncPolicy", "automated"})
	if !automated && len(finalizers) == len(body.GetFinalizers()) {
		return nil
	}
	return kube.Patch{"metadata": kube.Patch{"finalizers": finalizers}, "spec": kube.Patch{"syncPolicy": kube.Patch{"automated": nil}}}
}

func argoOptOut(o *lifecycle.Object) string {
	for option := range strings.SplitSeq(o.Annotations["argocd.argoproj.io/sync-options"], ",") {
		if option = strings.TrimSpace(option); isSet(option, "Delete=false") || isSet(option, "Delete=confirm") {
			return "opts out: its sync options have " + option
		}
	}
	if o.GroupKind() == kube.CRDKind && o.Manager == "Argo CD" {
		return "opts out: Argo CD never prunes a CRD"
	}
	return ""
}
