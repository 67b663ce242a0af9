package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// versionedCRD has the versions given, the last of which is stored. Only v1 knows spec.legacy.
func versionedCRD(versions ...string) string {
	text, _, _ := strings.Cut(widgetCRD, "    - ")
	for i, version := range versions {
		properties := "size: {type: integer}"
		if version == "v1" {
			properties += ", legacy: {type: string}"
		}
		text += fmt.Sprintf("    - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}\n",
			version, i == len(versions)-1, properties)
	}
	return text
}

func (s *scene) neverDeletedACRD(proxy *testcluster.Proxy) {
	s.Helper()
	for _, r := range proxy.Requests() {
		if r.Method == http.MethodDelete && strings.Contains(r.Path, "customresourcedefinitions") {
			s.Fatalf("sent %s", r)
		}
	}
}

func TestDroppingACRDVersionMigratesItsInstances(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	const crd = "CustomResourceDefinition widgets.example.com"
	s.apply(extension("addon", manifests(versionedCRD("v1"))))
	s.stranger(widget("default/plain")+"spec: {size: 1}", widget("default/old")+"spec: {size: 2, legacy: hunter2}")
	before := s.snapshot()

	s.write(extension("addon", manifests(strings.Replace(versionedCRD("v1"), "Namespaced", "Cluster", 1))))
	s.refused("plan").has("spec.scope cannot change", "is never recreated")
	s.write(extension("addon", manifests(versionedCRD("v2"))))
	s.refused("apply").has("drops v1", "Widget default/old loses spec.legacy", "accept_field_loss = true").lacks("default/plain", "hunter2")
	s.hasField("Widget default/old", "spec.legacy", "hunter2")

	s.write(extension("addon", "accept_field_loss = true", manifests(versionedCRD("v2"))))
	s.run("plan").has("Warning", "Widget default/old loses spec.legacy")
	s.killAfter(proxy, request(http.MethodPatch, "/widgets/plain"), "apply")
	s.run("apply")
	s.hasField(crd, "status.storedVersions", "[v2]")
	s.hasField(crd, "spec.versions.1", "")
	s.hasField("Widget default/old", "spec", "map[size:2]")
	s.stranger(object("example.com/v2", "Widget", "default/plain", "spec: {size: 5}"), object("example.com/v2", "Widget", "default/old", "spec: {size: 6}"))
	if diff := before.Diff(s.snapshot()); len(diff) > 0 {
		s.Fatalf("the migration changed %q", diff)
	}
	s.neverDeletedACRD(proxy)
	s.plansNothing()
}

func fluxInstances(imageVersion, gitVersion string) []string {
	return []string{
		object("source.toolkit.fluxcd.io/"+gitVersion, "GitRepository", "default/repository", `spec: {url: "https://example.com/a.git", interval: 1m}`),
		object("kustomize.toolkit.fluxcd.io/"+gitVersion, "Kustomization", "default/apps", "spec: {interval: 1m, prune: true, sourceRef: {kind: GitRepository, name: repository}}"),
		object("image.toolkit.fluxcd.io/"+imageVersion, "ImageRepository", "default/images", "spec: {image: example.com/a, interval: 1m}"),
	}
}

// upgradesInPlace checks that only what is named comes or goes, besides the pods of new controllers.
func (s *scene) upgradesInPlace(from testcluster.Snapshot, added ...string) {
	s.Helper()
	for _, line := range from.Diff(s.snapshot()) {
		kind := strings.Fields(line)[1]
		if kind != "Pod" && kind != "ReplicaSet" && !slices.Contains(added, line) {
			s.Errorf("the upgrade changed %s", line)
		}
	}
}

func TestTheFluxAddonsCRDsUpgradeUnderLiveInstances(t *testing.T) {
	version := func(number string) string { return manifestFile(data(t, "fluxcd-addon/"+number+"/crds.yaml")) }
	first := version("1.3.5")
	s := newScene(t)
	proxy := s.throughProxy()
	// It has an instance of its own, whose controller does not run here.
	user := extension("user", `requires = [kubelifecycle_extension.fluxcd.name]`, manifests(deployment("user"),
		object("source.toolkit.fluxcd.io/v1beta2", "HelmRepository", "charts", `spec: {url: "https://example.com", interval: 1m}`)), "wait = false")
	s.apply(extension("fluxcd", first, `prune = { mode = "cascade" }`), user)
	s.awaitField("Deployment default/user", "status.readyReplicas", "1")
	s.stranger(fluxInstances("v1alpha2", "v1beta2")...)
	installed := s.settledSnapshot()

	for _, next := range []struct{ number, image, git string }{{"2.1.0", "v1alpha2", "v1beta2"}, {"3.0.2", "v1beta2", "v1"}} {
		s.apply(extension("fluxcd", version(next.number), `prune = { mode = "cascade" }`), user).has("0 added, 1 changed")
		s.stranger(fluxInstances(next.image, next.git)...)
		s.upgradesInPlace(installed, "+ CustomResourceDefinition ocirepositories.source.toolkit.fluxcd.io")
		s.hasField("Deployment default/user", "status.readyReplicas", "1")
		s.plansNothing()
	}
	s.hasField("CustomResourceDefinition imagerepositories.image.toolkit.fluxcd.io", "spec.versions.2", "")
	s.neverDeletedACRD(proxy)
	s.destroysAll()
}

func TestFluxUpgradesAcrossAMajorVersion(t *testing.T) {
	old, next := data(t, "bundles/flux-v0.41.2.yaml"), data(t, "bundles/flux-v2.3.0.yaml")
	s := newScene(t)
	proxy := s.throughProxy()
	s.apply(extension("flux", manifestFile(old), `prune = { mode = "cascade" }`))
	s.plansNothing()
	s.stranger(fluxInstances("", "v1beta2")[:2]...)
	installed := s.settledSnapshot()
	s.apply(extension("flux", manifestFile(next), `prune = { mode = "cascade" }`))
	s.stranger(fluxInstances("", "v1")[:2]...)
	s.upgradesInPlace(installed, "+ ResourceQuota flux-system/critical-pods-flux-system")
	s.neverDeletedACRD(proxy)
	s.plansNothing()
	s.destroysAll()
}

func TestBundlesApplyPlanEmptyAndDestroy(t *testing.T) {
	needsLocalCluster(t)
	t.Parallel()
	// No program runs in a pod here, so MetalLB's webhooks and the metrics API never answer.
	bundles := map[string]string{
		"flux":     extension("flux", manifestFile(data(t, "bundles/flux-v2.3.0.yaml"))),
		"old-flux": extension("flux", manifestFile(data(t, "bundles/flux-v0.41.2.yaml"))),
		"metallb":  extension("metallb", manifestFile(data(t, "bundles/metallb-native-v0.14.9.yaml")), "wait = false"),
		"metrics":  extension("metrics", manifestFile(data(t, "bundles/metrics-server-v0.8.0.yaml")), "wait = false"),
	}
	cycle := func(s *scene, resources ...string) {
		s.apply(resources...)
		s.plansNothing()
		s.destroysAll()
	}
	for name, bundle := range bundles {
		t.Run(name, func(t *testing.T) { cycle(newScene(t), bundle) })
	}
	t.Run("together", func(t *testing.T) {
		s := newScene(t)
		repository := s.serveCharts("1.0.0")
		cycle(s, bundles["flux"], bundles["metallb"], bundles["metrics"], repository.extension("http", "1.0.0", ""), repository.extension("oci", "1.0.0", ""))
	})
}
