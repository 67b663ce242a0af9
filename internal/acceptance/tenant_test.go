package acceptance

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

const fullTenant = `
namespaces        = ["acme-dev", "acme-prod"]
labels            = { team = "acme" }
annotations       = { contact = "acme@example.com" }
service_accounts  = ["deployer", "default"]
members = [
  { kind = "Group", name = "acme-devs", role = "admin" },
  { kind = "ServiceAccount", name = "deployer", role = "edit" },
  { kind = "User", name = "O'Neil, \"Pat\" <pat@example.com>", role = "view", scope = "cluster" },
]
quota             = { "requests.cpu" = "8", pods = 50 }
default_requests  = { cpu = "100m" }
default_limits    = { cpu = "1.0" }
pod_security      = "baseline"
network_isolation = true
`

type finding struct{ Kind, Namespace, Name, UID, Reason string }

type preview struct{ Deletes, Keeps, Blockers []finding }

// previewOf reads the teardown data source from a workspace of its own.
func (s *scene) previewOf(id string) (p preview) {
	s.Helper()
	reader := s.another()
	reader.apply(`data "kubelifecycle_teardown" "it" { id = "` + id + `" }
output "result" { value = data.kubelifecycle_teardown.it }`)
	reader.outputs(&p)
	return p
}

func TestUsedTenantIsDestroyedWithoutTrace(t *testing.T) {
	core(t, func(s *scene) {
		s.stranger(widgetCRD, binding("shared", "view", "auditor"))
		s.remember()
		proxy := s.throughProxy()
		s.apply(tenant("acme", fullTenant, manifests(configMap("stamped"))))
		s.plansNothing()

		s.stranger(
			claim("acme-dev/files"), deployment("acme-dev/web", "files"), service("acme-dev/web"), statefulSet("acme-prod/db", "Retain"),
			widget("acme-prod/w"), webhook("acme-hook", "Ignore", "acme-dev/web"),
			binding("acme-admin", "cluster-admin", "acme-dev/deployer"),
			binding("default/acme-reads", "view", "system:serviceaccount:acme-prod:deployer"),
			binding("shared", "view", "auditor", "acme-prod/default"),
		)
		s.awaitField("Deployment acme-dev/web", "status.readyReplicas", "1")
		s.awaitField("StatefulSet acme-prod/db", "status.readyReplicas", "1")
		volume := s.field("PersistentVolumeClaim acme-dev/files", "spec.volumeName")

		// The preview names exactly what goes, but for the record itself.
		used, previewed := s.settledSnapshot(), s.previewOf("tenant/acme")
		for name, entry := range used {
			goes := s.before[name].UID == "" && name != "Secret kube-system/kubelifecycle.tenant.acme" && !strings.HasPrefix(name, "IPAddress ")
			if listed := slices.ContainsFunc(previewed.Deletes, func(f finding) bool { return f.UID == entry.UID }); listed != goes {
				s.Errorf("%s: in deletes %t, goes %t", name, listed, goes)
			}
		}
		if len(previewed.Keeps) != 1 || previewed.Keeps[0].Name != "shared" || len(previewed.Blockers) != 0 {
			s.Errorf("keeps %v, blockers %v", previewed.Keeps, previewed.Blockers)
		}

		proxy.Requests()
		s.destroysAll().has("Warning: Destroying tenant/acme also deletes or trims", "PersistentVolume "+volume,
			"PersistentVolumeClaim acme-prod/data-db-0", "ClusterRoleBinding acme-admin", "ClusterRoleBinding shared loses ServiceAccount acme-prod/default")
		s.deletedInOrder(proxy.Requests(), "acme-dev/rolebindings/"+s.memberBinding(used, "acme-dev/tenant:admin:"), "widgets/w", "acme-hook",
			"deployments/web", "persistentvolumeclaims/files", "clusterrolebindings/acme-admin", "namespaces/acme-dev", "kubelifecycle.tenant.acme")
	})
}

// memberBinding returns the name of the RoleBinding that starts as given.
func (s *scene) memberBinding(snapshot testcluster.Snapshot, prefix string) string {
	s.Helper()
	for name := range snapshot {
		if strings.HasPrefix(name, "RoleBinding "+prefix) {
			return name[strings.Index(name, "/")+1:]
		}
	}
	s.Fatalf("no RoleBinding %s…", prefix)
	return ""
}

func (s *scene) allows(user, group, verb, resource, namespace string) bool {
	s.Helper()
	review, err := s.cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(s.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user, Groups: []string{group},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: resource, Namespace: namespace},
		},
	}, metav1.CreateOptions{})
	s.must(err)
	return review.Status.Allowed
}

func TestEveryTenantArgumentTakesEffectAndUpdatesInPlace(t *testing.T) {
	core(t, func(s *scene) {
		s.apply(tenant("acme", fullTenant, manifests(configMap("stamped"), configMap("acme-prod/only"))))
		for _, ns := range []string{"acme-dev", "acme-prod"} {
			s.hasField("Namespace "+ns, "metadata.labels.team", "acme")
			s.hasField("Namespace "+ns, `metadata.labels.pod-security\.kubernetes\.io/enforce`, "baseline")
			s.hasField("Namespace "+ns, "metadata.annotations.contact", "acme@example.com")
			s.hasField("ResourceQuota "+ns+"/tenant-quota", "spec.hard", "map[pods:50 requests.cpu:8]")
			s.hasField("LimitRange "+ns+"/tenant-defaults", "spec.limits.0", "map[default:map[cpu:1] defaultRequest:map[cpu:100m] type:Container]")
			s.hasField("NetworkPolicy "+ns+"/tenant-isolation", "spec.ingress.0.from.0.namespaceSelector.matchExpressions.0.values", "[acme-dev acme-prod]")
			s.get("ConfigMap " + ns + "/stamped")
		}
		s.gone("ConfigMap acme-dev/only")
		const pat = `O'Neil, "Pat" <pat@example.com>`
		if !s.allows("x", "acme-devs", "delete", "secrets", "acme-prod") || s.allows("x", "acme-devs", "get", "pods", "default") ||
			!s.allows(pat, "", "get", "pods", "default") || !s.allows("system:serviceaccount:acme-dev:deployer", "", "create", "pods", "acme-dev") ||
			s.allows("system:serviceaccount:acme-dev:deployer", "", "create", "pods", "acme-prod") {
			s.Fatal("members do not have exactly their roles")
		}

		s.stranger(configMap("acme-dev/theirs"), configMap("acme-prod/theirs"))
		uid := s.get("Namespace acme-prod").GetUID()
		role := object("rbac.authorization.k8s.io/v1", "Role", "reader", `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`)
		s.apply(`resource "kubelifecycle_tenant" "acme" {
name             = "acme-corp"
namespaces       = ["acme-prod", "acme-new"]
labels           = { tier = "gold" }
service_accounts = ["robot"]
members          = [{ kind = "Group", name = "acme-devs", role = "reader" }]
quota            = { pods = 5 }
pod_security     = "restricted"
`+manifests(role)+"\n}").has("0 added, 1 changed, 0 destroyed", "Updating tenant/acme-corp also deletes", "ConfigMap acme-dev/theirs")
		s.differs("+ Namespace acme-prod", "+ Namespace acme-new", "+ ConfigMap acme-prod/theirs", "+ Secret kube-system/kubelifecycle.tenant.acme-corp",
			"+ ServiceAccount acme-*/robot", "+ ResourceQuota acme-*/tenant-quota", "+ Role acme-*/reader", "+ RoleBinding acme-*/tenant:role:reader:acme-devs:*")
		s.hasField("Namespace acme-prod", "metadata.uid", string(uid))
		s.hasField("Namespace acme-prod", "metadata.labels.team", "")
		s.hasField("ResourceQuota acme-prod/tenant-quota", "spec.hard", "map[pods:5]")
		if !s.allows("x", "acme-devs", "get", "pods", "acme-new") || s.allows("x", "acme-devs", "delete", "secrets", "acme-prod") {
			s.Fatal("the member's role did not change")
		}
		s.plansNothing()
		s.destroysAll()
	})
}

func TestDriftIsShownAndRepaired(t *testing.T) {
	s := newScene(t)
	scaled := deployment("web") + "  replicas: 2\n"
	s.apply(tenant("acme", `quota = { pods = "10" }`, `service_accounts = ["deployer"]`,
		manifests(scaled, object("v1", "Secret", "token", "stringData: {password: hunter2}"))))

	// Other people's fields, and an autoscaler's replicas, are no drift.
	s.patch("Namespace acme", `{"metadata":{"labels":{"theirs":"yes"}}}`)
	_, err := s.cluster.Client.AppsV1().Deployments("acme").Patch(s.Context(), "web", types.MergePatchType,
		[]byte(`{"spec":{"replicas":3}}`), metav1.PatchOptions{FieldManager: "kube-controller-manager"}, "scale")
	s.must(err)
	s.plansNothing()

	s.patch("ResourceQuota acme/tenant-quota", `{"spec":{"hard":{"pods":"999"}}}`)
	s.patch("Secret acme/token", `{"stringData":{"password":"tampered"}}`)
	s.patch("Deployment acme/web", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":1}}}}`)
	s.remove("ServiceAccount acme/deployer")
	s.run("apply").has(`"999" -> "10"`, "missing", "Secret/acme/token").lacks("hunter2", "tampered", "aHVudGVyMg", "dGFtcGVyZWQ")
	s.hasField("ResourceQuota acme/tenant-quota", "spec.hard.pods", "10")
	s.hasField("Secret acme/token", "data.password", "aHVudGVyMg==")
	s.hasField("Deployment acme/web", "spec.template.spec.terminationGracePeriodSeconds", "5")
	s.hasField("Deployment acme/web", "spec.replicas", "3")
	s.hasField("Namespace acme", "metadata.labels.theirs", "yes")
	s.get("ServiceAccount acme/deployer")
	s.plansNothing()
	s.destroysAll()
}

func TestWriteOnlyManifestsReachNoPlanStateOrRecord(t *testing.T) {
	core(t, func(s *scene) {
		secret := func(password string, version int, more string) string {
			text := object("v1", "ConfigMap", "login", "data: {password: "+password+"}")
			return tenant("acme", fmt.Sprintf("manifests_wo = [%s]\nmanifests_wo_version = %d", quote(text), version), more)
		}
		s.setenv("TF_LOG_PROVIDER", "TRACE")
		s.apply(secret("first-secret", 1, "")).has("tenant/acme: applying").lacks("first-secret")
		s.apply(secret("second-secret", 1, `labels = { unrelated = "change" }`))
		s.hasField("ConfigMap acme/login", "data.password", "first-secret")
		s.apply(secret("second-secret", 2, "")).lacks("second-secret", "first-secret")
		s.hasField("ConfigMap acme/login", "data.password", "second-secret")
		record, err := json.Marshal(s.record("tenant/acme"))
		s.must(err)
		output{s.T, s.state() + string(record)}.lacks("second-secret")
	})
}

func (s *scene) store() kube.Store {
	s.Helper()
	cluster, err := kube.NewCluster(s.cluster.Config, kube.Options{RecordNamespace: "kube-system", Concurrency: 4})
	s.must(err)
	s.Cleanup(cluster.Close)
	return cluster.Store()
}

func (s *scene) record(id string) *lifecycle.Record {
	s.Helper()
	record, err := s.store().Load(s.Context(), id)
	s.must(err)
	return record
}

func TestImportGivesAnEmptyPlan(t *testing.T) {
	core(t, func(s *scene) {
		s.apply(tenant("acme", fullTenant, manifests(object("v1", "Secret", "token", "stringData: {password: hunter2}")),
			`prune = { keep = tolist([{ kind = "pvc" }]), finalizer_grace = "5s" }`, `timeouts = { delete = "3m" }`))
		output{s.T, string(s.record("tenant/acme").Payload)}.lacks("hunter2")
		s.loseState()
		s.fails("import", "kubelifecycle_tenant.acme", "tenant/other").has("has no record of it")
		s.run("import", "kubelifecycle_tenant.acme", "tenant/acme")
		s.plansNothing()
		s.destroysAll()
	})
}
