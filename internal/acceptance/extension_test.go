package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const inAddon = `namespace = "addon"`

func TestExtensionFromThreeSources(t *testing.T) {
	core(t, func(s *scene) {
		s.files(map[string]string{
			"base/kustomization.yaml":    "resources: [web.yaml]",
			"base/web.yaml":              deployment("web"),
			"overlay/kustomization.yaml": "resources: [../base]\nnamePrefix: k-\nconfigMapGenerator: [{name: generated, literals: [a=1]}]",
			"chart/Chart.yaml":           chartHeader("1.0.0"),
			"chart/templates/a.yaml":     configMap(`"{{ .Release.Name }}-chart"`),
		})
		config := extension("addon", inAddon, manifests(widget("first"), widgetCRD, clusterRole("stray/addon", "[]")),
			`helm = { chart = "./chart" }`, `kustomize = { path = "./overlay" }`)
		s.apply(config).has(`"Widget.example.com/addon/first"`, `"ClusterRole.rbac.authorization.k8s.io/addon"`, `"ConfigMap/addon/addon-chart"`)
		s.hasField("Deployment addon/k-web", "status.readyReplicas", "1")
		s.plansNothing()

		// Files change without the configuration.
		s.files(map[string]string{"overlay/kustomization.yaml": "resources: [../base]\nnamePrefix: k-"})
		s.run("apply").has(`- "ConfigMap/addon/k-generated-`)
		s.must(unless(!strings.Contains(fmt.Sprint(s.snapshot()), "k-generated"), "the generated ConfigMap was not pruned"))

		s.loseState()
		s.run("import", "kubelifecycle_extension.addon", "extension/addon")
		s.plansNothing()
		s.must(os.RemoveAll(filepath.Join(s.workspace.Dir, "chart"))) // which a destroy does not need
		s.destroysAll().has("Namespace addon created")
	})
}

func TestDependentsBlockOwnedAndGoFirstInCascade(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	withPolicy := func(prune string) string {
		return extension("addon", inAddon, manifests(widgetCRD, widget("own"), deployment("operator")), `dependents = [{ kind = "cm", labels = { served = "yes" } }]`, prune)
	}
	s.apply(withPolicy(""))
	s.stranger(widget("default/theirs"), configMap(`default/served, labels: {served: "yes"}`), deployment("addon/squatter"), configMap("addon/loose"), configMap("default/other"))
	s.awaitField("Deployment addon/squatter", "status.readyReplicas", "1")
	s.refused("destroy").has("The teardown of extension/addon is blocked", "Widget default/theirs an instance of CustomResourceDefinition widgets.example.com",
		"ConfigMap default/served matches dependents", "Deployment addon/squatter somebody's work in Namespace addon",
		"ConfigMap addon/loose loose in Namespace addon", "Nothing was deleted", "depends_on")

	s.apply(withPolicy(`prune = { mode = "cascade" }`))
	proxy.Requests()
	s.run("destroy").has("Widget default/theirs")
	s.differs("+ ConfigMap default/other")
	requests := proxy.Requests()
	for _, dependent := range []string{"widgets/theirs", "configmaps/served", "deployments/squatter"} {
		s.deletedInOrder(requests, dependent, "widgets/own", "deployments/operator", "widgets.example.com")
	}
}

func TestDependentsThatAreKeptOrOrphanedDoNotBlock(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		prune string
		left  []string
	}{
		"keep the instance": {`{ keep = [{ kind = "widgets", name = "theirs" }], mode = "cascade" }`, nil},
		"keep the CRD":      {`{ keep = [{ kind = "crd" }] }`, nil},
		"orphan":            {`{ mode = "orphan" }`, []string{"+ Widget default/own", "+ ConfigMap default/settings"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(extension("addon", manifests(widgetCRD, widget("own"), configMap("settings")), "prune = "+test.prune))
			s.stranger(widget("default/theirs"))
			survived := s.survive("Widget default/theirs", "CustomResourceDefinition widgets.example.com")
			s.run("destroy")
			survived()
			s.differs(append(test.left, "+ Widget default/theirs", "+ CustomResourceDefinition widgets.example.com")...)
		})
	}
}

func TestAnUpdateObeysTheSameRulesForDependents(t *testing.T) {
	s := newScene(t)
	s.apply(extension("addon", inAddon, manifests(widgetCRD, configMap("settings"))))
	s.stranger(widget("default/theirs"), deployment("addon/squatter"))
	s.settle()
	moved := func(prune string) string {
		return extension("addon", `namespace = "new"`, manifests(configMap("settings")), prune)
	}
	s.write(moved(""))
	s.fails("apply").has("is blocked", "Deployment addon/squatter", "widgets.example.com in use by Widget default/theirs")
	s.get("Deployment addon/squatter")
	s.apply(moved(`prune = { mode = "cascade" }`))
	s.differs("+ Namespace new", "+ ConfigMap new/settings", "+ Secret kube-system/kubelifecycle.extension.addon",
		"+ Widget default/theirs", "+ CustomResourceDefinition widgets.example.com")
	s.plansNothing()
	s.destroysAll()
}

func TestAnInstanceThatArrivesLateStopsTheCRDsDeletion(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	s.apply(extension("addon", manifests(widgetCRD, configMap("settings"))))
	justBefore(proxy, request(http.MethodDelete, "/settings"), func() { s.stranger(widget("default/late")) })
	s.fails("destroy").has("Widget default/late", "The teardown had begun")
	s.get("CustomResourceDefinition widgets.example.com")
}

func TestRequiresOrdersTeardownsWithoutDependsOn(t *testing.T) {
	s := newScene(t)
	s.apply(extension("base", manifests(configMap("base")), `prune = { mode = "cascade" }`), extension("user", manifests(configMap("user")), `requires = ["base"]`))
	s.refused("destroy", "-target=kubelifecycle_extension.base").has("extension/user requires extension/base", "depends_on")
	s.destroysAll()
}

func TestTheLastRecordOutDeletesASharedNamespace(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		e.apply(tenant("acme", `service_accounts = ["deployer"]`))
		first, last := e.another(), e.another()
		first.apply(extension("first", `namespace = "acme"`, manifests(configMap("first"))))
		last.apply(extension("last", `namespace = "acme"`, manifests(deployment("last"))))
		e.stranger(deployment("acme/tenants"), binding("acme-admin", "cluster-admin", "acme/deployer"))
		e.settle()

		e.run(e.command()).has("Namespace acme extension/", "will delete it if it is the last one out")
		lasts := []string{"+ Namespace acme", "+ Deployment acme/last", "+ ReplicaSet acme/last-*", "+ Pod acme/last-*", "+ Secret kube-system/*.extension.last"}
		e.leaves(append(lasts, "+ ConfigMap acme/first", "+ Secret kube-system/*.extension.first")...)
		first.run("destroy")
		e.leaves(lasts...)
		last.run("destroy").has("left behind by tenant/acme")
		e.leaves()
	})
}

func TestAPostponedNamespaceKeepsItsOwnResourcesGuards(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme", `prune = { keep = [{ kind = "cm", name = "precious" }] }`))
	guest := s.another()
	guest.apply(extension("guest", `namespace = "acme"`, manifests(configMap("guest"))))
	s.run("destroy")
	s.stranger(configMap("acme/precious"), configMap("acme/loose"))
	guest.run("destroy")
	s.differs("+ Namespace acme", "+ ConfigMap acme/precious")
}

func TestAPostponedNamespaceReturnsToItsReplacedResource(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme"))
	guest := s.another()
	guest.apply(extension("guest", `namespace = "acme"`, manifests(configMap("guest"))))
	uid := s.get("Namespace acme").GetUID()
	s.run("apply", "-replace=kubelifecycle_tenant.acme")
	guest.run("destroy")
	s.hasField("Namespace acme", "metadata.uid", string(uid))
	s.destroysAll()
}

func TestExtensionsThatCreateOneNamespaceShareIt(t *testing.T) {
	s := newScene(t)
	s.apply(extension("a", inAddon, manifests(configMap("a"))), extension("b", inAddon, manifests(configMap("b"))), extension("c", inAddon, manifests(configMap("c"))))
	s.plansNothing()
	s.destroysAll()
}

func TestAnUpgradeKeepsIdentityAndOthersFields(t *testing.T) {
	s := newScene(t)
	scaler := func(version, target string) string {
		return object("autoscaling/"+version, "HorizontalPodAutoscaler", "web", "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+target+"}}")
	}
	tuned := func(mine, tuned int) string {
		return object("v1", "ConfigMap", "tuned", fmt.Sprintf(`data: {mine: "%d", tuned: "%d", untouched: "%d"}`, mine, tuned, tuned))
	}
	const ignore = `ignore_fields = [{ kind = "ConfigMap", name = "tuned", paths = ["data.tuned", "data.untouched"] }]`
	s.stranger(namespace("other"))
	s.remember()
	s.apply(extension("addon", ignore, manifests(scaler("v1", "a"), clusterRole("stray/role", "[]"), configMap("moving"), tuned(1, 1))))
	before := s.settledSnapshot()
	s.patch("ConfigMap default/tuned", `{"metadata":{"finalizers":["example.com/theirs"]},"data":{"tuned":"9","theirs":"x"}}`)
	s.plansNothing()

	s.apply(extension("addon", ignore, manifests(scaler("v2", "b"), clusterRole("role", "[]"), configMap("other/moving"), tuned(2, 2)))).
		has(`"autoscaling/v1" -> "autoscaling/v2"`, `mine = "1" -> "2"`).lacks(`"ClusterRole.rbac.authorization.k8s.io/role"`)
	if diff := before.Diff(s.snapshot()); !slices.Equal(diff, []string{"+ ConfigMap other/moving", "- ConfigMap default/moving"}) {
		s.Fatalf("the upgrade changed %q", diff)
	}
	s.hasField("ConfigMap default/tuned", "data", "map[mine:2 theirs:x tuned:9 untouched:1]")
	s.hasField("ConfigMap default/tuned", "metadata.finalizers", "[example.com/theirs]")
	s.plansNothing()
}

func TestImmutableFields(t *testing.T) {
	s := newScene(t)
	set, task := statefulSet("db", "Delete"), job("task", "succeeds")
	s.apply(extension("addon", inAddon, manifests(set, task, deployment("web"), claim("files"), deployment("files", "files"))))
	before := s.settledSnapshot()

	set, task = strings.Replace(set, "1Mi", "2Mi", 1), strings.Replace(task, `"true"`, `"env"`, 1)
	web := strings.ReplaceAll(deployment("web"), "app: web", "app: site")
	upgraded := func(prune, files string) string {
		return extension("addon", inAddon, prune, manifests(set, task, web, files, deployment("files", "files")))
	}
	s.write(upgraded("", strings.Replace(claim("files"), "ReadWriteOnce", "ReadWriteMany", 1)))
	s.refused("plan").has("PersistentVolumeClaim addon/files", "is never recreated")
	s.write(upgraded(`prune = { keep = [{ kind = "Job" }] }`, claim("files")))
	s.refused("plan").has("Job addon/task an immutable field changes, and prune does not let it be deleted")

	s.apply(upgraded("", claim("files"))).has("Job addon/task is deleted and created again, since spec.template cannot change",
		"Deployment addon/web is deleted and created again", "its pods keep running; its claims stay")
	after := s.snapshot()
	for name, recreated := range map[string]bool{
		"Job addon/task": true, "Deployment addon/web": true, "StatefulSet addon/db": true, "Pod addon/db-0": false, "PersistentVolumeClaim addon/data-db-0": false,
	} {
		if after[name].UID == "" || after[name].Terminating || (after[name].UID != before[name].UID) != recreated {
			s.Errorf("%s was %v, and is %v", name, before[name], after[name])
		}
	}
	s.plansNothing()
	s.destroysAll()
}

func TestAJobThatDeletesItselfIsNotRunAgain(t *testing.T) {
	s := newScene(t)
	s.apply(extension("addon", manifests(job("once", "succeeds")+"  ttlSecondsAfterFinished: 0\n")))
	s.eventually(func() error { return unless(s.find("Job default/once") == nil, "the Job is still there") })
	s.plansNothing()
}

func TestWhatTheServerWouldRefuseIsRefusedFirst(t *testing.T) {
	s := newScene(t)
	s.write(extension("addon", manifests(configMap("good"), object("v1", "Service", "bad", "spec: {ports: [{port: 0}]}"),
		object("v1", "ConfigMap", "typo", "dta: {}"), object("v1", "Secret", "login", "type: kubernetes.io/dockerconfigjson", "stringData: {.dockerconfigjson: hunter2}"))))
	s.refused("apply").has("Service default/bad manifests[0], document 2, line 7", "spec.ports[0].port", ".dta: field not declared",
		"Secret default/login", "the server's message is withheld").lacks("hunter2")
	s.write(extension("addon", `manifests = ["# nothing"]`))
	s.refused("plan").has("extension/addon has no objects")
	s.files(map[string]string{"overlay/kustomization.yaml": "resources: ['https://me:hunter2@127.0.0.1:1/repo.git']"})
	s.write(extension("addon", `kustomize = { path = "overlay" }`))
	s.refused("plan").has("is no local file or directory").lacks("hunter2")
}

func TestANamespaceScopedAccountNeedsNoClusterRights(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("addon"), account("addon/terraform"), binding("addon/terraform", "admin", "addon/terraform"))
	s.remember()
	s.actAs("addon", "terraform")
	s.provider += "\nrecord_namespace = \"addon\""
	s.apply(extension("addon", inAddon, manifests(deployment("web"), service("web"))))
	s.plansNothing()
	s.destroysAll().has("could not be listed")
}
