package acceptance

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

func TestFluxSyncsByBranchTagCommitAndWithCredentials(t *testing.T) {
	in := newInstall(t, "flux")
	version := func(name, value string) string {
		return object("v1", "ConfigMap", "default/"+name, "data: {version: "+value+"}")
	}
	var commit string
	for _, value := range []string{"old", "new"} {
		in.git.commit("tag", version("tag", value))
		in.git.commit("commit", version("commit", value))
		if hash := in.git.commit("branch", version("branch", value)); value == "old" {
			commit = hash
			in.git.git("tag", "v1")
		}
	}
	config := func(password string, authVersion int, timeout string) string {
		return block("gitops_install", "this", `engine = "flux"`, in.arguments, `prune = { mode = "cascade" }`, fmt.Sprintf(`timeouts = { update = %q }
syncs = {
  tag    = { url = %[2]q, path = "./tag", tag = "v1" }
  commit = { url = %[2]q, path = "./commit", commit = %[3]q }
  branch = { url = %[4]q, path = "./branch", auth_wo = { username = "me", password = %[5]q }, auth_wo_version = %[6]d }
}`, timeout, in.git.url, commit, in.git.private, password, authVersion))
	}
	printed := in.apply(config(gitPassword, 1, "2m"))
	output{in.T, printed.text + in.state()}.lacks(gitPassword)
	for name, want := range map[string]string{"tag": "old", "commit": "old", "branch": "new"} {
		in.hasField("ConfigMap default/"+name, "data.version", want)
	}
	in.hasField("ClusterRoleBinding cluster-reconciler", "subjects.0.namespace", "gitops")

	in.write(strings.Replace(config("wrong-password", 2, "10s"), `path = "./branch"`, `path = "./branch", interval = "2m"`, 1))
	in.fails("apply").has("GitRepository gitops/branch GitOperationFailed", "authentication required").lacks("wrong-password")

	installed := in.settledSnapshot()
	in.arguments = strings.Replace(in.arguments, "2.0.0", "2.0.1", 1)
	in.apply(config(gitPassword, 3, "2m"))
	in.upgradesInPlace(installed, "+ ConfigMap gitops/added")

	// A destroy that is abandoned for an apply leaves no sync suspended, and no workload condemned.
	proxy, survived := in.throughProxy(), in.survive("ConfigMap default/tag", "ConfigMap default/branch")
	in.write(config(gitPassword, 3, "2m"))
	in.killAfter(proxy, request(http.MethodPatch, "/kustomizations/tag"), "destroy")
	in.hasField("Kustomization gitops/tag", "spec.suspend", "true")
	in.run("apply")
	in.hasField("Kustomization gitops/tag", "spec.suspend", "false")
	survived()
	in.destroysAll()
}

func TestABadFluxReleaseChangesNothingAndAGoodOneIsCached(t *testing.T) {
	needsLocalCluster(t)
	s := newScene(t)
	releases := s.serveFluxReleases()
	config := func(version, more string) string {
		return block("gitops_install", "this", `engine = "flux"`, fmt.Sprintf("version = %q\ndownload_url = %q", version, releases.URL), more)
	}
	s.apply(config("2.0.0", ""))
	for bad, complaint := range map[string]string{
		config("9.9.9", ""):  "version 9.9.9 of flux: there is no such release",
		config("2.0.9", ""):  "does not have the checksum that",
		config("latest", ""): `"latest" is not a version`,
		config("2.0.0", fmt.Sprintf("sha256 = %q", strings.Repeat("0", 64))):      "has the checksum",
		config("2.0.0", `syncs = { a = { url = "https://me:x@example.com/a" } }`): "must not hold credentials",
	} {
		s.write(bad)
		s.refused("apply").has(complaint)
	}
	releases.Close()
	s.remove("ServiceAccount flux-system/source-controller")
	s.apply(config("2.0.0", ""))
	s.get("ServiceAccount flux-system/source-controller")
}

// As after flux bootstrap, Git has the engine's own manifests and the sync that applies them.
func TestABootstrappedSelfManagedFluxIsAdoptedAndRemoved(t *testing.T) {
	needsLocalCluster(t)
	s := newScene(t)
	git := s.serveGit()
	s.runFlux("flux-system")
	const part = ", labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}"
	git.commit("cluster", configMap("default/workload"), deployment("flux-system/image-controller"+part))
	git.git("config", "http.receivepack", "true")
	git.git("config", "receive.denyCurrentBranch", "updateInstead")
	cli := *s.workspace
	var err error
	cli.CLI, err = programs.Pinned(t.Context(), "flux")
	s.must(err)
	if printed, err := cli.Run(t.Context(), "bootstrap", "git", "--kubeconfig="+s.cluster.Kubeconfig, "--url="+git.url, "--path=cluster", "--silent", "--timeout=3m",
		"--components=source-controller,kustomize-controller", "--allow-insecure-http", "--token-auth", "--password="+gitPassword); err != nil {
		t.Fatalf("flux bootstrap: %v\n%s", err, printed)
	}
	components := manifestFile(filepath.Join(git.dir, "cluster", "flux-system", "gotk-components.yaml"))
	s.awaitField("Deployment flux-system/image-controller", "status.readyReplicas", "1")
	bootstrapped, survived := s.settledSnapshot(), s.survive("ConfigMap default/workload")

	config := func(adopt string) string {
		return block("gitops_install", "this", `engine = "flux"`, components, "self_managed = true", adopt, `prune = { adopted = "delete" }`)
	}
	s.write(config(""))
	s.refused("plan").has("would take over", "Deployment flux-system/source-controller")
	s.apply(config("adopt = true"))
	for name, now := range s.snapshot() {
		s.must(unless(now.UID == bootstrapped[name].UID || strings.Contains(name, "kubelifecycle"), name+" is new"))
	}

	// Git's changes to the engine are no drift, and what it recreates is still the engine's.
	s.patch("Deployment flux-system/source-controller", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":1}}}}`)
	s.remove("ClusterRoleBinding cluster-reconciler-flux-system")
	s.patch("Kustomization flux-system/flux-system", `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	s.awaitField("ClusterRoleBinding cluster-reconciler-flux-system", "roleRef.name", "cluster-admin")
	s.plansNothing()
	s.run("destroy")
	survived()
	s.differs("+ ConfigMap default/workload")
}

// helm-controller does not run here, so Helm itself makes the release that the HelmRelease names.
func TestCascadeDeletesAHelmReleasesObjects(t *testing.T) {
	bundle := data(t, "bundles/flux-v2.3.0.yaml")
	s := newScene(t)
	s.stranger(namespace("addon"))
	s.remember()
	s.apply(block("gitops_install", "this", `engine = "flux"`, `namespace = "moved"`, manifestFile(bundle), `prune = { mode = "cascade" }`))
	s.hasField("Deployment moved/source-controller", "spec.template.spec.containers.0.args.0", "--events-addr=http://notification-controller.moved.svc.cluster.local./")
	const labels = ", labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: addon}"
	s.files(inChart(map[string]string{"Chart.yaml": chartHeader("1.0.0"), "templates/a.yaml": strings.Join([]string{
		configMap("a" + labels), clusterRole("app"+labels, "[]"), configMap("kept" + labels + ", annotations: {helm.sh/resource-policy: keep}"),
	}, "---\n")}))
	s.helm("install", "app", "./chart")
	s.stranger(object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "addon/app, finalizers: [finalizers.fluxcd.io]", "spec: {interval: 1m, chartRef: {kind: HelmChart, name: app}}"))
	s.run("destroy").has("ConfigMap addon/kept opts out")
	s.differs("+ ConfigMap addon/kept")
}
