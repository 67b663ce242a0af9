package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ending is one of the two ways in which objects leave a resource, which must obey the same rules.
type ending struct {
	*scene
	byUpdate bool
}

// onDestroyAndUpdate runs a test once for each ending. Its tenant is "acme".
func onDestroyAndUpdate(t *testing.T, test func(ending)) {
	t.Helper()
	t.Parallel()
	t.Run("destroy", func(t *testing.T) { test(ending{newScene(t), false}) })
	t.Run("update", func(t *testing.T) { test(ending{newScene(t), true}) })
}

// command prepares the end: a destroy, or an update to one empty namespace with the arguments given.
func (e ending) command(arguments ...string) string {
	if !e.byUpdate {
		return "destroy"
	}
	e.write(tenant("acme", append(arguments, `namespaces = ["rest"]`)...))
	return "apply"
}

// leaves is differs, allowing for what the update's new state consists of.
func (e ending) leaves(want ...string) {
	e.Helper()
	if e.byUpdate {
		want = append(want, "+ Namespace rest", "+ Secret kube-system/kubelifecycle.tenant.acme")
	}
	e.differs(want...)
}

// The row of dependents is tested with the extension: a tenant has none in the cluster.
func TestPolicyTable(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"orphan", "owned", "cascade"} {
		for _, adopted := range []string{"release", "delete"} {
			t.Run(mode+"-"+adopted, func(t *testing.T) {
				onDestroyAndUpdate(t, func(e ending) { testPolicyCell(e, mode, adopted) })
			})
		}
	}
}

func testPolicyCell(e ending, mode, adopted string) {
	e.stranger(namespace("old"), configMap("old/theirs"), object("v1", "ConfigMap", "old/settings", "data: {theirs: stays}"))
	e.remember()
	prune := fmt.Sprintf("prune = { mode = %q, adopted = %q }", mode, adopted)
	e.apply(tenant("acme", `namespaces = ["new", "old"]`, "adopt = true", prune, manifests(configMap("settings"), configMap("old/created")))).
		has("tenant/acme adopts 2 objects")
	e.stranger(configMap("new/derived"), binding("derived", "view", "new/default"))
	printed := e.run(e.command(prune))
	switch {
	case mode == "orphan":
		e.leaves("+ Namespace new", "+ ConfigMap new/settings", "+ ConfigMap old/created", "+ ConfigMap new/derived", "+ ClusterRoleBinding derived")
		e.survive("Namespace new", "ConfigMap new/settings", "ConfigMap old/created")()
		printed.has("leaves 5 objects")
	case adopted == "release":
		e.leaves()
		e.hasField("ConfigMap old/settings", "data", "map[key:value theirs:stays]")
		printed.has("Namespace old adopted")
	default:
		e.leaves("- Namespace old", "- ConfigMap old/theirs", "- ConfigMap old/settings")
		printed.has("ConfigMap old/theirs in Namespace old")
	}
}

func TestOutsideObjectsGoOnlyIfTheyAreDerived(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		managed := []string{
			binding(`by-helm, annotations: {meta.helm.sh/release-name: x}`, "view", "acme/default"),
			binding(`by-flux, labels: {kustomize.toolkit.fluxcd.io/name: x}`, "view", "acme/default", "someone"),
			binding(`by-argo, annotations: {argocd.argoproj.io/tracking-id: x}`, "view", "acme/default"),
			webhook("half-ours", "Ignore", "acme/hook", "default/hook"),
			binding("acme", "view", "acme"), // only its name is the tenant's
			binding("shared", "view", "default/default"),
		}
		e.stranger(append(managed, widgetCRD)...)
		e.another().apply(tenant("other", `members = [{ kind = "ServiceAccount", namespace = "acme", name = "default", role = "view" }]`))
		e.remember()
		e.apply(tenant("acme"))
		owner := fmt.Sprintf("owned, ownerReferences: [{apiVersion: v1, kind: Namespace, name: acme, uid: %s}]", e.get("Namespace acme").GetUID())
		e.stranger(
			clusterRole(owner, "[]"), webhook("ours", "Fail", "acme/hook"), widget("acme/guarded"), deadAPIService("acme"),
			binding("shared", "view", "default/default", "acme/gone-already"),
			object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "all-accounts",
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}", `subjects: [{kind: Group, name: "system:serviceaccounts:acme"}]`),
		)
		e.run(e.command()).has("but Helm manages it", "but Flux manages it", "but Argo CD manages it", "but tenant/other manages it", "half-ours refers to Service acme/hook")
		e.leaves()
	})
}

func TestKeptObjectsSurviveWithWhatTheyNeed(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		prune := `prune = { keep = [
  { kind = "PVCs", name = "data-*" },
  { kind = "deployments.apps", labels = { precious = true } },
  { kind = "service", fields = { "spec.type" = "NodePort" } },
  { kind = "PersistentVolume", namespace = "emptied" },
  { kind = "Namespace", name = "whole" },
] }`
		e.apply(tenant("acme", `namespaces = ["acme", "emptied", "whole"]`, `service_accounts = ["deployer"]`, prune, manifests(
			configMap("acme/pinned, annotations: {kubelifecycle.io/prune: keep}"), configMap("acme/helm, annotations: {helm.sh/resource-policy: keep}"))))
		e.stranger(
			statefulSet("acme/db", "Delete"), deployment(`acme/precious, labels: {precious: "true"}`, "mounted"), claim("acme/mounted"),
			deployment("acme/web"), service("acme/plain"), object("v1", "Service", "acme/exposed", "spec: {type: NodePort, ports: [{port: 80}]}"),
			configMap("acme/not-ours-to-pin, annotations: {kubelifecycle.io/prune: keep}"), binding("acme-admin", "cluster-admin", "acme/deployer"),
			claim("emptied/files"), deployment("emptied/web", "files"), configMap("whole/theirs"), binding("whole-admin", "view", "whole/deployer"),
		)
		for _, workload := range []string{"StatefulSet acme/db", "Deployment acme/precious", "Deployment emptied/web"} {
			e.awaitField(workload, "status.readyReplicas", "1")
		}
		e.awaitField("PersistentVolumeClaim acme/data-db-0", "metadata.ownerReferences.0.kind", "StatefulSet")
		volumeOf := func(claim string) string {
			return "PersistentVolume " + e.field("PersistentVolumeClaim "+claim, "spec.volumeName")
		}
		retained := volumeOf("emptied/files")
		survivors := []string{
			"Namespace acme", "ConfigMap acme/pinned", "ConfigMap acme/helm", "Deployment acme/precious", "Service acme/exposed",
			"PersistentVolumeClaim acme/data-db-0", volumeOf("acme/data-db-0"), "PersistentVolumeClaim acme/mounted", volumeOf("acme/mounted"), retained,
			"Namespace whole", "ServiceAccount whole/deployer", "ConfigMap whole/theirs", "ClusterRoleBinding whole-admin",
		}
		survived := e.survive(survivors...)
		e.run(e.command(prune)).has("matches keep", "annotated to be kept", "in kept Namespace whole")
		survived()
		want := []string{"+ ReplicaSet acme/precious-*", "+ Pod acme/precious-*", "+ IPAddress *"}
		for _, name := range survivors {
			want = append(want, "+ "+name)
		}
		e.leaves(want...)
		e.hasField(retained, "spec.persistentVolumeReclaimPolicy", "Retain")
		e.hasField("PersistentVolumeClaim acme/data-db-0", "metadata.ownerReferences", "")
	})
}

func TestVolumesFollowTheirReclaimPolicy(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme"))
	s.stranger(claim("acme/a"), claim("acme/b"), deployment("acme/web", "a", "b"))
	s.awaitField("Deployment acme/web", "status.readyReplicas", "1")
	retained := "PersistentVolume " + s.field("PersistentVolumeClaim acme/a", "spec.volumeName")
	slow := "PersistentVolume " + s.field("PersistentVolumeClaim acme/b", "spec.volumeName")
	s.patch(retained, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.patch(slow, `{"metadata":{"finalizers":["example.com/detach"]}}`)

	destroy := s.start("destroy")
	s.eventually(func() error {
		return unless(s.field(slow, "metadata.deletionTimestamp") != "", "the volume is not terminating")
	})
	s.get("Namespace acme")
	s.patch(slow, `{"metadata":{"finalizers":null}}`)
	destroy.wait(true).has("reclaim policy Retain; it held the data of acme/a")
	s.differs("+ " + retained)
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}

func TestRefuseIfAndProtectionComeBeforeTheFirstDelete(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		prune := `prune = { refuse_if = [{ kind = "ConfigMap", labels = { data = "live" } }] }`
		e.apply(tenant("acme", prune, `members = [{ kind = "Group", name = "devs", role = "admin" }]`, "deletion_protection = true"))
		e.refused(e.command(prune, "deletion_protection = true")).has("deletion_protection")
		e.apply(tenant("acme", prune, `members = [{ kind = "Group", name = "devs", role = "admin" }]`))

		// A saved plan gets no second look from Terraform, so the refusal must be in the apply too.
		plan := []string{"plan", "-out=plan"}
		if e.command(prune) == "destroy" {
			plan = append(plan, "-destroy")
		}
		e.run(plan...)
		e.stranger(configMap("acme/orders, labels: {data: live}"))
		e.refused("apply", "plan").has("is refused", "ConfigMap acme/orders matches refuse_if", "Nothing was deleted")
		e.refused(plan...).has("ConfigMap acme/orders matches refuse_if")
		if blockers := e.previewOf("tenant/acme").Blockers; len(blockers) != 1 || blockers[0].Name != "orders" {
			e.Fatalf("blockers: %v", blockers)
		}
		e.remove("ConfigMap acme/orders")
		e.run(e.command(prune))
		e.leaves()
	})
}

func TestWhatArrivesDuringATeardownIsStillGuarded(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	s.apply(tenant("acme", `prune = { keep = [{ kind = "Secret" }] }`, `members = [{ kind = "Group", name = "devs", role = "admin" }]`))
	s.stranger(binding("growing", "view", "acme/default"))
	justBefore(proxy, request(http.MethodDelete, "/growing"), func() {
		s.stranger(binding("growing", "view", "acme/default", "newcomer"), object("v1", "Secret", "acme/late"))
	})
	s.run("destroy").has("prune.keep[0]", "matches nothing")
	s.differs("+ Namespace acme", "+ Secret acme/late", "+ ClusterRoleBinding growing")
	s.hasField("ClusterRoleBinding growing", "subjects", "[map[apiGroup:rbac.authorization.k8s.io kind:User name:newcomer]]")
}

func TestUpdateKeepsClaimsUntilDestroy(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	s.stranger(namespace("acme"), strings.Replace(claim("acme/data-db-7, labels: {app: other}"), "spec: {", `spec: {storageClassName: "", `, 1))
	s.remember()
	s.apply(tenant("acme", "adopt = true", manifests(claim("files"), deployment("web", "files"), statefulSet("db", "Delete"), configMap("old"))))
	s.awaitField("PersistentVolumeClaim acme/data-db-0", "metadata.ownerReferences.0.kind", "StatefulSet")
	proxy.Requests()
	s.apply(tenant("acme", "adopt = true", manifests(deployment("next")))).has("a claim stays until destroy")
	requests := proxy.Requests()
	if slices.IndexFunc(requests, request(http.MethodDelete, "/deployments/web")) < slices.IndexFunc(requests, request(http.MethodPatch, "/deployments/next")) {
		s.Fatal("the old set was pruned before the new one was applied")
	}
	s.get("PersistentVolumeClaim acme/files")
	s.get("PersistentVolumeClaim acme/data-db-0")
	s.gone("StatefulSet acme/db", "Pod acme/db-0", "Deployment acme/web", "ConfigMap acme/old")
	s.plansNothing()

	// An update that never gets ready prunes nothing.
	stuck := strings.ReplaceAll(deployment("stuck"), image, "never-starts")
	s.write(tenant("acme", "adopt = true", `timeouts = { update = "6s" }`, manifests(stuck)))
	s.fails("apply").has("is not ready after", "Deployment acme/stuck")
	s.get("Deployment acme/next")
	s.destroysAll()
}

func TestSystemNamespacesAreNeverDeleted(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		e.stranger(namespace("records"), configMap("default/theirs"))
		e.remember()
		e.provider += "\nrecord_namespace = \"records\""
		prune := `prune = { mode = "cascade", adopted = "delete" }`
		e.apply(tenant("acme", `namespaces = ["default", "kube-public", "kube-mine", "records"]`, `service_accounts = ["deployer"]`, "adopt = true", prune))
		e.run(e.command(prune)).has("are never deleted")
		if e.byUpdate {
			e.differs("+ Namespace kube-mine", "+ Namespace rest", "+ Secret records/kubelifecycle.tenant.acme")
		} else {
			e.differs("+ Namespace kube-mine")
		}
	})
}

func (s *scene) token(namespace, name string) string {
	s.Helper()
	token, err := s.cluster.Client.CoreV1().ServiceAccounts(namespace).CreateToken(s.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.must(err)
	return token.Status.Token
}

// actAs points the provider at the cluster with an account's token. Write the configuration afterwards.
func (s *scene) actAs(namespace, name string) {
	s.provider = fmt.Sprintf("host = %q\ncluster_ca_certificate = %q\ntoken = %q", s.cluster.Config.Host, s.cluster.Config.CAData, s.token(namespace, name))
}

func TestTheCallersOwnAccountAndBindingsSurvive(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		config := tenant("acme", `service_accounts = ["terraform", "app"]`,
			`members = [{ kind = "ServiceAccount", name = "terraform", role = "cluster-admin", scope = "cluster" }]`)
		e.apply(config)
		e.stranger(binding("extra", "view", "acme/terraform"), binding("app", "view", "acme/app"))
		e.actAs("acme", "terraform")
		e.write(config)
		e.run(e.command()).has("it is the account that Terraform uses", "it grants rights to the account that Terraform uses")
		e.leaves("+ Namespace acme", "+ ServiceAccount acme/terraform", "+ ClusterRoleBinding tenant:acme:cluster-admin:*", "+ ClusterRoleBinding extra")
	})
}
