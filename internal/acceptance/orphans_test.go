package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const orphansOutput = `data "kubelifecycle_orphans" "all" { stuck_after = "1ms" }
output "result" { value = [for o in concat(data.kubelifecycle_orphans.all.orphans, data.kubelifecycle_orphans.all.unchecked) : "${o.kind} ${o.name}: ${o.reason}"] }`

// standIn is a CRD of another project that takes any content.
func standIn(group, kind string) string {
	return strings.NewReplacer("example.com", group, "Widget", kind, "widgets", strings.ToLower(kind)+"s").Replace(widgetCRD)
}

func TestOrphansAreFoundWithTheirReasons(t *testing.T) {
	data(t, "fleet")
	s := newScene(t)
	var found []string
	s.apply(orphansOutput)
	s.outputs(&found)
	s.must(unless(len(found) == 0, fmt.Sprint("a fresh cluster has orphans: ", found)))

	proxy, other := s.throughProxy(), s.another()
	other.write(extension("cut", manifests(configMap("default/cut"))))
	other.killAfter(proxy, request(http.MethodPatch, "/configmaps/cut"), "apply")
	s.installFleetCRDs()
	application := func(name, cluster string) string {
		return object("argoproj.io/v1", "Application", "default/"+name, "spec: {destination: {name: "+cluster+"}}")
	}
	kustomization := func(name, secret string) string {
		return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "default/"+name, "spec: {kubeConfig: {secretRef: {name: "+secret+"}}}")
	}
	s.stranger(standIn("argoproj.io", "Application"), standIn("kustomize.toolkit.fluxcd.io", "Kustomization"),
		// These are healthy, or only look like leftovers.
		fleetObject("Cluster", "fleet-default/alive"), clusterNamespace(fleetNamespace("alive"), "alive"), namespace(fleetNamespace("lookalike")), clusterNamespace("copied", "gone"),
		object("v1", "Secret", "default/known, labels: {argocd.argoproj.io/secret-type: cluster}", "stringData: {name: known}"),
		application("served", "known"), application("local", "in-cluster"), kustomization("served", "known"),
		binding("healthy", "view", "default/absent-account"), service("default/hook"), webhook("healthy", "Ignore", "default/hook"),

		clusterNamespace(fleetNamespace("gone"), "gone"), binding("request-content"+madeFor("ClusterRegistration", "request"), "view", "someone"),
		application("stranded", "gone"), kustomization("stranded", "gone"), binding("leftover", "view", "deleted/deployer"),
		webhook("leftover", "Ignore", "deleted/hook"), configMap("default/held"+hold),
		object("v1", "PersistentVolume", "released", "spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /unused},",
			"  claimRef: {namespace: deleted, name: data, uid: 00000000-0000-0000-0000-000000000000}}"),
		deadAPIService("deleted"))
	s.must(s.cluster.Delete(s.Context(), "ConfigMap default/held"))
	s.awaitField("PersistentVolume released", "status.phase", "Released")
	before := s.settledSnapshot()
	s.apply(orphansOutput)
	s.outputs(&found)
	s.must(unless(len(before.Diff(s.snapshot())) == 0, "reading the data source changed the cluster"))
	found = slices.DeleteFunc(found, func(line string) bool { return strings.HasPrefix(line, "API dead.example.com/v1: is unavailable") })
	want := []string{
		"APIService v1.dead.example.com: is served by Service deleted/api, which does not exist",
		"Application stranded: delivers to gone, which has no cluster Secret",
		"ClusterRoleBinding leftover: grants rights to accounts of Namespace deleted, *",
		"ClusterRoleBinding request-content: was made by Fleet for ClusterRegistration fleet-default/request, *",
		"ConfigMap held: terminating since *: finalizer example.com/hold",
		"Kustomization stranded: reaches its cluster through Secret default/gone, *",
		"Namespace " + fleetNamespace("gone") + ": was made by Fleet for Cluster fleet-default/gone, *",
		"PersistentVolume released: Released, with reclaim policy Retain; it held the data of deleted/data",
		"Secret kubelifecycle.extension.cut: the record of extension/cut, which was left applying*",
		"ValidatingWebhookConfiguration leftover: is served by Service deleted/hook, *",
	}
	if !slices.EqualFunc(want, found, lifecycle.Glob) {
		t.Fatalf("found:\n%s", strings.Join(found, "\n"))
	}
}
