package acceptance

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// install is a scene with one GitOps engine, a repository, and what differs between the engines.
type install struct {
	*scene
	engine, namespace, arguments string
	git                          *repository
	arm                          *armSimulator
	killControllers              func()
}

func newInstall(t *testing.T, engine string) *install {
	t.Helper()
	needsLocalCluster(t)
	if engine == "argocd" {
		data(t, "argocd")
	}
	s := newScene(t)
	in := &install{scene: s, engine: engine, namespace: "flux-system", git: s.serveGit()}
	switch engine {
	case "flux":
		in.namespace = "gitops"
		in.arguments = fmt.Sprintf("version = \"2.0.0\"\nnamespace = \"gitops\"\ndownload_url = %q", s.serveFluxReleases().URL)
		in.killControllers = s.runFlux(in.namespace)
	case "azure_flux":
		in.arguments, in.arm = fmt.Sprintf("azure = { cluster_id = %q }", azureClusterID), s.simulateAzure()
		in.killControllers = s.runFlux(in.namespace)
	default:
		in.namespace, in.arguments, in.killControllers = "argocd", s.argoManifests(false), s.simulateArgo(in.git)
	}
	return in
}

func forEachEngine(t *testing.T, test func(*install)) {
	t.Helper()
	t.Parallel()
	for _, engine := range []string{"flux", "azure_flux", "argocd"} {
		t.Run(engine, func(t *testing.T) { test(newInstall(t, engine)) })
	}
}

// config has a sync for each directory, named after it.
func (in *install) config(more string, dirs ...string) string {
	var syncs []string
	for _, dir := range dirs {
		syncs = append(syncs, fmt.Sprintf("%s = { url = %q, path = \"./%s\" }", dir, in.git.url, dir))
	}
	return block("gitops_install", "this", fmt.Sprintf("engine = %q", in.engine), in.arguments, "syncs = {"+strings.Join(syncs, ", ")+"}", more,
		`timeouts = { create = "2m", update = "2m", delete = "2m" }`)
}

// nestedOwner delivers the directory "nested", in the way that prunes most eagerly.
func (in *install) nestedOwner() string {
	if in.engine == "argocd" {
		return object("argoproj.io/v1alpha1", "ApplicationSet", "argocd/nested", fmt.Sprintf(`spec: {generators: [], template: {metadata: {}, spec: {project: default,
  source: {repoURL: %q, path: nested}, destination: {server: "https://kubernetes.default.svc"}, syncPolicy: {automated: {}}}}}`, in.git.url))
	}
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", in.namespace+"/nested",
		"spec: {path: ./nested, prune: false, deletionPolicy: Delete, serviceAccountName: applier, interval: 1m, sourceRef: {kind: GitRepository, name: apps}}")
}

// addRemoteOwner adds an owner that says it has delivered ConfigMap default/namesake to another cluster.
func (in *install) addRemoteOwner() {
	if in.engine == "argocd" {
		in.stranger(object("argoproj.io/v1alpha1", "Application", "argocd/remote, finalizers: ["+argoFinalizer+"]",
			`spec: {project: default, destination: {server: "https://member.invalid"}}`, "status: {resources: [{kind: ConfigMap, namespace: default, name: namesake}]}"))
		return
	}
	in.stranger(object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", in.namespace+"/remote",
		"spec: {suspend: true, prune: true, interval: 1m, kubeConfig: {secretRef: {name: member}}, sourceRef: {kind: GitRepository, name: apps}}"))
	in.patch("Kustomization "+in.namespace+"/remote", `{"status":{"inventory":{"entries":[{"id":"default_namesake__ConfigMap","v":"v1"}]}}}`, "status")
}

type gitopsScenario struct {
	mode                                   string
	inNamespace, dead, noAccount, killings bool
	// everyRealCRD is slow, so one scenario of each mode that deletes has it.
	everyRealCRD bool
}

// Every scenario has nested owners, an opt-out, and a local namesake of a remote workload.
func TestEveryEngineIsTornDownAlike(t *testing.T) {
	t.Parallel()
	for name, scenario := range map[string]gitopsScenario{
		"orphan":                                 {mode: "orphan"},
		"owned":                                  {mode: "owned", inNamespace: true, everyRealCRD: true},
		"owned, killed at each stage":            {mode: "owned", killings: true},
		"owned, dead, with no account":           {mode: "owned", dead: true, noAccount: true},
		"cascade, with no account":               {mode: "cascade", noAccount: true, everyRealCRD: true},
		"cascade, killed at each stage":          {mode: "cascade", killings: true},
		"cascade, dead, with work in its own ns": {mode: "cascade", dead: true, inNamespace: true},
	} {
		t.Run(name, func(t *testing.T) { forEachEngine(t, scenario.run) })
	}
}

func (c gitopsScenario) run(in *install) {
	if c.everyRealCRD && in.engine == "argocd" {
		in.arguments = in.argoManifests(true)
	}
	in.stranger(configMap(fmt.Sprintf(`default/namesake, annotations: {argocd.argoproj.io/tracking-id: "remote:/ConfigMap:default/namesake"},
  labels: {kustomize.toolkit.fluxcd.io/name: remote, kustomize.toolkit.fluxcd.io/namespace: %s}`, in.namespace)),
		binding("applier", "cluster-admin", in.namespace+"/applier", "someone"))
	in.remember()
	workloads := []string{"Namespace shop", "Deployment shop/web", "ConfigMap default/nested", "ConfigMap default/precious"}
	apps := []string{
		namespace("shop"), deployment("shop/web"), in.nestedOwner(),
		configMap(`default/precious, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled, argocd.argoproj.io/sync-options: Delete=false}`),
	}
	if c.inNamespace {
		workloads, apps = append(workloads, "ConfigMap "+in.namespace+"/squatter"), append(apps, configMap(in.namespace+"/squatter"))
	}
	in.git.commit("apps", apps...)
	in.git.commit("nested", configMap("default/nested"))
	proxy := in.throughProxy()
	in.apply(in.config(fmt.Sprintf("prune = { mode = %q }", c.mode), "apps"))
	in.stranger(account(in.namespace + "/applier"))
	in.addRemoteOwner()
	in.awaitField("ConfigMap default/nested", "data.key", "value")
	in.awaitField("Deployment shop/web", "status.readyReplicas", "1")
	in.awaitInventory("nested")
	if c.noAccount {
		in.remove("ServiceAccount " + in.namespace + "/applier")
	}
	if c.dead {
		in.killControllers()
	}
	running, survived := in.settledSnapshot(), in.survive(workloads...)

	var printed output
	if !c.killings {
		printed = in.run("destroy")
	} else if kills := in.killAtEachStage(proxy, gitopsStages...); kills < 3 {
		in.Fatalf("killed only %d times", kills)
	}
	c.check(in, printed, running, survived, workloads)
}

func (c gitopsScenario) check(in *install, printed output, running testcluster.Snapshot, survived func(), workloads []string) {
	left := []string{"+ ConfigMap default/precious"}
	switch c.mode {
	case "orphan":
		survived()
		in.onlyLostItsMarks(running, 1)
		in.must(unless(in.arm == nil || len(in.arm.keys()) == 2, "Azure has lost a resource"))
		in.hasField("Kustomization "+in.namespace+"/nested", "spec.suspend", "")
		return
	case "owned":
		survived()
		left = []string{"+ ReplicaSet shop/web-*", "+ Pod shop/web-*"}
		for _, name := range workloads {
			left = append(left, "+ "+name)
		}
		if !c.killings {
			printed.has("leaves", fmt.Sprintf("among them %d delivered workloads", len(workloads)), "Deployment shop/web delivered by")
		}
	default:
		if !c.killings {
			printed.has(fmt.Sprintf("among them %d delivered workloads", len(workloads)-1), "ConfigMap default/precious opts out", "remote delivers to another cluster")
		}
	}
	if c.mode == "owned" && c.inNamespace {
		printed.has(fmt.Sprintf("Namespace %[1]s ConfigMap %[1]s/squatter needs it", in.namespace))
		left = append(left, "+ Namespace "+in.namespace, "+ ServiceAccount "+in.namespace+"/applier")
	} else {
		left = append(left, "~ ClusterRoleBinding applier") // it loses the account
	}
	in.differs(left...)
	in.must(unless(in.arm == nil || len(in.arm.keys()) == 0, "Azure still has resources"))
}

// gitopsStages are: disarming, controllers, workloads, the engine's objects, its CRDs and namespace.
var gitopsStages = []*regexp.Regexp{
	regexp.MustCompile(`^PATCH .*/(kustomizations|applications)/`),
	regexp.MustCompile(`^DELETE .*/(deployments|statefulsets)/.*controller$`),
	regexp.MustCompile(`^DELETE .*/(deployments/web|namespaces/shop)$`),
	regexp.MustCompile(`^DELETE .*/(kustomizations|applications|applicationsets)/`),
	regexp.MustCompile(`^DELETE .*/customresourcedefinitions/`),
}

func (in *install) awaitInventory(owner string) {
	in.Helper()
	name, path := "Kustomization "+in.namespace+"/"+owner, "status.inventory.entries.0"
	if in.engine == "argocd" {
		name, path = "Application argocd/"+owner, "status.resources.0"
	}
	in.eventually(func() error { return unless(in.field(name, path) != "", name+" has no inventory") })
}

func TestRemovingASyncObeysTheMode(t *testing.T) {
	forEachEngine(t, func(in *install) {
		for _, dir := range []string{"stays", "left", "pruned"} {
			in.git.commit(dir, configMap("default/"+dir))
		}
		in.apply(in.config("", "stays", "left", "pruned"))
		in.plansNothing()
		survived := in.survive("ConfigMap default/stays", "ConfigMap default/left")
		in.apply(in.config("", "stays", "pruned")).has("among them 1 delivered workload", "ConfigMap default/left")
		in.apply(in.config(`prune = { mode = "cascade" }`, "stays")).has("ConfigMap default/pruned delivered by")
		in.gone("ConfigMap default/pruned")
		survived()

		in.loseState()
		in.run("import", "kubelifecycle_gitops_install.this", "gitops_install/this")
		in.plansNothing()
		in.run("destroy")
		in.differs("+ ConfigMap default/left")
	})
}

func TestArgoCDIsUpgradedInPlace(t *testing.T) {
	in := newInstall(t, "argocd")
	in.git.commit("apps", configMap("default/workload"))
	config := in.config("", "apps")
	in.apply(config)
	before := in.settledSnapshot()
	upgraded := strings.NewReplacer("terminationGracePeriodSeconds: 5", "terminationGracePeriodSeconds: 4", "name: argocd-controller", "name: argocd-renamed").Replace(config)
	in.apply(upgraded)
	in.hasField("Pod argocd/argocd-application-controller-0", "spec.terminationGracePeriodSeconds", "4")
	in.get("ClusterRoleBinding argocd-renamed")
	in.gone("ClusterRoleBinding argocd-controller")
	for _, name := range []string{
		"CustomResourceDefinition applications.argoproj.io", "StatefulSet argocd/argocd-application-controller", "Application argocd/apps", "ConfigMap default/workload",
	} {
		in.hasField(name, "metadata.uid", before[name].UID)
	}
	in.plansNothing()
	in.run("destroy")
	in.differs("+ ConfigMap default/workload")
}

// No kubelet serves the pod's node, so it stays in its grace period until the test ends that.
func TestAStoppingPodDoesNotKeepTheEnginesNamespace(t *testing.T) {
	in := newInstall(t, "flux")
	in.apply(in.config(""))
	in.stranger(object("v1", "Pod", "gitops/stopping", fmt.Sprintf("spec: {nodeName: elsewhere, containers: [{name: main, image: %q}]}", image)))
	uid := string(in.get("Namespace gitops").GetUID())
	namespaceGoes := func() bool {
		return slices.ContainsFunc(in.previewOf("gitops_install/this").Deletes, func(f finding) bool { return f.UID == uid })
	}
	in.must(unless(!namespaceGoes(), "a stranger's pod does not keep the namespace"))
	in.must(in.cluster.Delete(in.Context(), "Pod gitops/stopping"))
	in.must(unless(namespaceGoes(), "a stopping pod keeps the namespace"))

	destroy := in.start("destroy")
	in.eventually(func() error {
		return unless(in.find("Deployment gitops/source-controller") == nil, "the engine is still there")
	})
	if err := in.cluster.Client.CoreV1().Pods("gitops").Delete(in.Context(), "stopping", *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		in.must(err) // the pod collector may have come first
	}
	destroy.wait(true)
	in.differs()
}
