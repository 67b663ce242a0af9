package acceptance

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

const argoFinalizer = "resources-finalizer.argocd.argoproj.io"

// lightApplicationSetCRD stands in for the real one, which takes an API server seconds to load.
var lightApplicationSetCRD = strings.Replace(standIn("argoproj.io", "ApplicationSet"), "name: v1,", "name: v1alpha1,", 1)

// argoManifests has Argo CD's real CRDs and, as in its install.yaml, no namespace but in a binding.
// The ApplicationSet's is real only if asked for.
func (s *scene) argoManifests(realApplicationSet bool) string {
	crd := func(name string) string { return fmt.Sprintf("file(%q)", data(s.T, "argocd/"+name+"-crd.yaml")) }
	files := []string{quote(lightApplicationSetCRD), crd("application"), crd("appproject")}
	if realApplicationSet {
		files[0] = crd("applicationset")
	}
	controller := object("apps/v1", "StatefulSet", "argocd-application-controller", "spec:", podTemplate("argocd-application-controller", ""))
	rest := strings.Join([]string{controller, account("controller"), binding("argocd-controller", "cluster-admin", "argocd/controller")}, "---\n")
	return fmt.Sprintf("manifests = [%s, %s]", strings.Join(files, ", "), quote(rest))
}

// simulateArgo simulates Argo CD's application and ApplicationSet controllers while their pod exists:
// it syncs and self-heals from the repository's work tree, prunes for the resources finalizer, and
// rearms generated Applications. The function returned kills it for good.
func (s *scene) simulateArgo(git *repository) (kill func()) {
	var dead atomic.Bool
	s.control(func(ctx context.Context) {
		if pod, _ := s.cluster.Get(ctx, "Pod argocd/argocd-application-controller-0"); pod == nil || dead.Load() {
			return
		}
		sets, _ := s.cluster.List(ctx, "ApplicationSet")
		for _, set := range sets {
			template, _ := kube.Dig(set.Object, []string{"spec", "template", "spec"})
			spec, _ := json.Marshal(template)
			_ = s.cluster.Apply(ctx, object("argoproj.io/v1alpha1", "Application", fmt.Sprintf(
				"argocd/%[1]s, finalizers: [%[2]s], ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: %[1]s, uid: %[3]s}]",
				set.GetName(), argoFinalizer, set.GetUID()), "spec: "+string(spec)))
		}
		applications, _ := s.cluster.List(ctx, "Application")
		for i := range applications {
			if kube.Text(&applications[i], "spec", "destination", "server") == "https://kubernetes.default.svc" {
				s.syncApplication(ctx, git, &applications[i])
			}
		}
	})
	return func() { dead.Store(true) }
}

func (s *scene) syncApplication(ctx context.Context, git *repository, application *unstructured.Unstructured) {
	self := "Application argocd/" + application.GetName()
	text, err := os.ReadFile(filepath.Join(git.dir, kube.Text(application, "spec", "source", "path"), "all.yaml"))
	if err != nil {
		_ = s.cluster.Patch(ctx, self, `{"status":{"conditions":[{"type":"ComparisonError","message":"app path does not exist"}]}}`)
		return
	}
	_, automated := kube.Dig(application.Object, []string{"spec", "syncPolicy", "automated"})
	prunes := application.GetDeletionTimestamp() != nil && slices.Contains(application.GetFinalizers(), argoFinalizer)
	var resources []string
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var o unstructured.Unstructured
		_ = yaml.Unmarshal([]byte(document), &o.Object)
		group, name := o.GroupVersionKind().Group, o.GetKind()+" "+strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
		resources = append(resources, fmt.Sprintf(`{"group":%q,"kind":%q,"namespace":%q,"name":%q}`, group, o.GetKind(), o.GetNamespace(), o.GetName()))
		if prunes && o.GetAnnotations()["argocd.argoproj.io/sync-options"] == "" {
			_ = s.cluster.Delete(ctx, name)
		} else if live, _ := s.cluster.Get(ctx, name); live == nil && automated && !prunes {
			kube.Put(o.Object, []string{"metadata", "annotations", "argocd.argoproj.io/tracking-id"},
				fmt.Sprintf("%s:%s/%s:%s/%s", application.GetName(), group, o.GetKind(), o.GetNamespace(), o.GetName()))
			tracked, _ := o.MarshalJSON()
			_ = s.cluster.Apply(ctx, string(tracked))
		}
	}
	value, _ := kube.Dig(application.Object, []string{"spec", "source"})
	source, _ := json.Marshal(value)
	_ = s.cluster.Patch(ctx, self, fmt.Sprintf(`{"status":{"conditions":null,"health":{"status":"Healthy"},"resources":[%s],
"sync":{"status":"Synced","comparedTo":{"destination":{},"source":%s}}}}`, strings.Join(resources, ","), source))
	if prunes {
		_ = s.cluster.Patch(ctx, self, `{"metadata":{"finalizers":null}}`)
	}
}
