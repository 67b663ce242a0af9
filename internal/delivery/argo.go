package delivery

import (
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

func hasRemoteDestination(body *unstructured.Unstructured) bool {
	return strings.TrimSuffix(kube.Text(body, "spec", "destination", "server"), "/") != InCluster && kube.Text(body, "spec", "destination", "name") != "in-cluster"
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
