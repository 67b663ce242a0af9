package acceptance

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARecreatedNamesakeIsNeverTouched(t *testing.T) {
	core(t, func(s *scene) {
		s.apply(tenant("acme", `service_accounts = ["deployer"]`))
		// As if restored from an export: the copy has all of the original's marks.
		old := s.get("Namespace acme")
		s.remove("Namespace acme")
		s.stranger(namespace(fmt.Sprintf("acme, labels: {kubelifecycle.io/stamp: %s}, annotations: {kubelifecycle.io/record: kube-system/tenant/acme}",
			old.GetLabels()["kubelifecycle.io/stamp"])), account("acme/deployer"), binding("theirs", "view", "acme/deployer"))
		s.remember()
		s.refused("apply").has("replaced by a namesake", "would take over 2 existing objects")
		s.run("destroy")
		s.differs("- Secret kube-system/kubelifecycle.tenant.acme")
	})
}

func TestANamesakeMadeBetweenSurveyAndDeleteSurvives(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("acme"))
	s.remember()
	proxy := s.throughProxy()
	s.apply(tenant("acme", "adopt = true", manifests(configMap("settings"))))
	justBefore(proxy, request(http.MethodDelete, "/settings"), func() {
		s.remove("ConfigMap acme/settings")
		s.stranger(configMap("acme/settings"))
	})
	s.run("destroy")
	s.differs("+ ConfigMap acme/settings")
}

func TestANamespaceDeletedByHandStillHasItsBindingsRemoved(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme"))
	s.stranger(binding("acme-admin", "cluster-admin", "acme/default"))
	s.remove("Namespace acme")
	s.destroysAll()
}

func TestAnotherClusterIsNeverTouched(t *testing.T) {
	s := newScene(t)
	other := s.another()
	other.cluster = pool.Lease(t)
	other.provider = fmt.Sprintf("config_path = %q", other.cluster.Kubeconfig)
	other.apply(tenant("acme"))
	other.remember()
	s.apply(tenant("acme"))
	s.remember()
	s.run("plan", "-destroy", "-out=plan")

	original, err := os.ReadFile(s.cluster.Kubeconfig)
	s.must(err)
	s.provider = other.provider
	s.write(tenant("acme"))
	s.fails("destroy").has("The cluster of tenant/acme is replaced", "KUBELIFECYCLE_FORGET_WHEN=replaced")
	s.fails("destroy", "-refresh=false").has("a different cluster answers")

	// A saved plan reaches Delete with neither a refresh nor a plan.
	replacement, err := os.ReadFile(other.cluster.Kubeconfig)
	s.must(err)
	s.must(os.WriteFile(s.cluster.Kubeconfig, replacement, 0o600))
	printed := s.fails("apply", "plan")
	s.must(os.WriteFile(s.cluster.Kubeconfig, original, 0o600))
	printed.has("a different cluster answers")

	s.provider += "\nforget_when = [\"replaced\"]"
	s.write(tenant("acme"))
	s.run("plan").has("tenant/acme is forgotten", "1 to add")
	s.run("destroy")
	s.differs()
	other.differs()
}

func TestEachResourceCanHaveItsOwnCluster(t *testing.T) {
	s := newScene(t)
	other := s.another()
	other.cluster = pool.Lease(t)
	other.remember()
	s.provider = `forget_when = ["replaced"]`
	s.setenv("KUBE_TOKEN", "must-not-be-used")
	on := func(clusters string) string {
		return `resource "kubelifecycle_tenant" "acme" {
for_each = ` + clusters + `
name     = "acme"
cluster  = { config_raw = file(each.value) }
}`
	}
	s.apply(on(fmt.Sprintf("{ a = %q, b = %q }", s.cluster.Kubeconfig, other.cluster.Kubeconfig))).lacks("token:")
	s.get("Namespace acme")
	other.get("Namespace acme")
	s.apply(on(fmt.Sprintf("{ a = %q }", s.cluster.Kubeconfig)))
	other.differs()

	s.remember()
	s.apply(on(fmt.Sprintf("{ a = %q }", other.cluster.Kubeconfig))).has("is forgotten")
	other.get("Namespace acme")
	s.run("destroy")
	s.differs()
	other.differs()
}

func TestOnlySilenceIsUnreachableAndOnlyAnotherClusterIsReplaced(t *testing.T) {
	s := newScene(t)
	s.stranger(account("default/nobody"))
	proxy := s.throughProxy()
	viaProxy := s.provider
	s.apply(tenant("acme"))
	proxy.Close()
	s.refused("destroy").has("The cluster of tenant/acme is unreachable")

	s.setenv("KUBELIFECYCLE_FORGET_WHEN", "replaced,unreachable")
	s.actAs("default", "nobody")
	for provider, complaint := range map[string]string{
		s.provider: "forbidden",
		fmt.Sprintf("config_path = %q\ntoken = \"wrong\"", s.cluster.Kubeconfig):              "Unauthorized",
		fmt.Sprintf("config_path = %q\nrecord_namespace = \"default\"", s.cluster.Kubeconfig): "record_namespace has changed",
	} {
		s.provider = provider
		s.write(tenant("acme"))
		s.refused("destroy").has(complaint)
	}
	s.provider = viaProxy
	s.write(tenant("acme"))
	s.run("plan").has("tenant/acme is forgotten: its cluster is unreachable")
	s.run("destroy")
	output{s.T, s.state()}.lacks("tenant/acme")
	s.get("Namespace acme")
}

func TestAConnectionThatIsUnknownAtPlanTime(t *testing.T) {
	core(t, func(s *scene) {
		s.provider = "config_path = terraform_data.cluster.output"
		cluster := func(generation int) string {
			return fmt.Sprintf("resource \"terraform_data\" \"cluster\" {\ninput = %q\ntriggers_replace = %d\n}", s.cluster.Kubeconfig, generation)
		}
		s.apply(cluster(1), tenant("acme", fullTenant))
		s.plansNothing()
		s.apply(cluster(2), tenant("acme", fullTenant)).has("1 added, 0 changed, 1 destroyed")
		s.apply(cluster(3), tenant("acme", `namespaces = ["acme-dev"]`, `labels = { id = terraform_data.cluster.id }`))
		s.gone("Namespace acme-prod")
		s.destroysAll()
	})
}

func TestReplacement(t *testing.T) {
	core(t, func(s *scene) {
		s.apply(tenant("acme", `service_accounts = ["deployer"]`))
		s.stranger(configMap("acme/theirs"))
		first := s.get("Namespace acme").GetUID()
		s.run("taint", "kubelifecycle_tenant.acme")
		s.run("plan").has("Replacing tenant/acme also deletes", "ConfigMap acme/theirs")
		s.run("untaint", "kubelifecycle_tenant.acme")
		s.run("apply", "-replace=kubelifecycle_tenant.acme")
		s.must(unless(s.get("Namespace acme").GetUID() != first, "the namespace was not replaced"))
		s.gone("ConfigMap acme/theirs")

		// The successor takes the record over, so the deposed object has nothing to delete.
		s.stranger(configMap("acme/theirs"))
		second := s.get("Namespace acme").GetUID()
		s.write(tenant("acme", "lifecycle { create_before_destroy = true }"))
		s.run("apply", "-replace=kubelifecycle_tenant.acme").has("tenant/acme lives on")
		s.hasField("Namespace acme", "metadata.uid", string(second))
		s.get("ConfigMap acme/theirs")
		s.gone("ServiceAccount acme/deployer")
		s.plansNothing()
		s.destroysAll()
	})
}

func TestAReplacementThatCouldNotFinishIsRefused(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme", `prune = { keep = [{ kind = "Secret" }] }`))
	s.stranger(object("v1", "Secret", "acme/kept"))
	s.refused("apply", "-replace=kubelifecycle_tenant.acme").has("leaves objects that it would then have to take over", "Namespace acme")
	s.apply(tenant("acme", "deletion_protection = true"))
	s.refused("apply", "-replace=kubelifecycle_tenant.acme").has("has deletion_protection")
	s.run("taint", "kubelifecycle_tenant.acme")
	s.refused("apply").has("has deletion_protection")
}

func TestARenamedAddressIsRefusedWithoutMoved(t *testing.T) {
	core(t, func(s *scene) {
		s.provider += "\nowner = \"platform\""
		s.apply(tenant("acme"))
		renamed := `resource "kubelifecycle_tenant" "new" { name = "acme" }`
		s.write(renamed)
		s.refused("apply").has("exists already, under another address", "moved", "import")
		s.refused("apply", "-parallelism=1", "-refresh=false").has("under another address")
		s.write(tenant("acme"), renamed)
		s.refused("apply").has("under another address")
		s.apply(renamed, "moved {\nfrom = kubelifecycle_tenant.acme\nto = kubelifecycle_tenant.new\n}").has("0 added, 0 changed, 0 destroyed")
		s.destroysAll()
	})
}

func TestALostStateIsResumedOnlyByItsOwner(t *testing.T) {
	s := newScene(t)
	s.provider += "\nowner = \"platform\""
	s.apply(tenant("acme"))
	uid := s.get("Namespace acme").GetUID()

	rival := s.another()
	for _, owner := range []string{"null", `"rival"`} {
		rival.provider = fmt.Sprintf("config_path = %q\nowner = %s", s.cluster.Kubeconfig, owner)
		rival.write(tenant("acme", "adopt = true"))
		rival.refused("plan").has("tenant/acme exists already", `owner "platform"`, "moved", "import")
	}
	heir := s.another()
	heir.apply(tenant("acme"))
	s.run("destroy").has("lives on, and nothing is deleted")
	s.hasField("Namespace acme", "metadata.uid", string(uid))
	heir.destroysAll()
}

func TestAStaleClaimFailsWhileItsSuccessorIsUnfinished(t *testing.T) {
	s := newScene(t)
	s.provider += "\nowner = \"platform\""
	s.apply(tenant("acme"))
	heir := s.another()
	heir.write(tenant("acme", `timeouts = { create = "5s" }`, manifests(strings.ReplaceAll(deployment("web"), image, "never-starts"))))
	heir.fails("apply")
	s.refused("destroy").has("taken over by a create that has not finished")
	s.run("apply")
	s.gone("Deployment acme/web")
	s.destroysAll()
}

func TestAFailedCreateNeverDestroysWhatItAdopted(t *testing.T) {
	needsLocalCluster(t)
	core(t, func(s *scene) {
		s.stranger(namespace("acme"), configMap("acme/orders"))
		s.remember()
		common := []string{"adopt = true", `prune = { adopted = "delete" }`}
		s.write(tenant("acme", append(common, manifests(job("setup", "fails")))...))
		s.fails("apply").has("Job acme/setup failed", "is unfinished, and not in the state")
		s.run("destroy")
		s.apply(tenant("acme", append(common, manifests(configMap("good")))...)).lacks("tainted")
		s.differs("~ Namespace acme", "+ ConfigMap acme/good", "+ Secret kube-system/kubelifecycle.tenant.acme")
		s.hasField("Namespace acme", "metadata.uid", s.before["Namespace acme"].UID)
	})
}

func TestAnObjectBelongsToOneResource(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("theirs"))
	s.write(tenant("acme", `namespaces = ["theirs"]`))
	s.refused("plan").has("would take over 1 existing object", "Namespace theirs exists already", "adopt = true")
	s.write(tenant("a", `namespaces = ["both"]`), tenant("b", `namespaces = ["both"]`))
	s.refused("plan").has("Namespace both is also in tenant/")
	s.write(tenant("a"), `resource "kubelifecycle_tenant" "b" { name = "a" }`)
	s.refused("plan").has("Two resources are both tenant/a")
	s.apply(tenant("a"))
	s.write(tenant("a"), tenant("b", `namespaces = ["a"]`, "adopt = true"))
	s.refused("plan").has("Namespace a belongs to tenant/a")
}

func TestOneAtATime(t *testing.T) {
	s := newScene(t)
	s.write(tenant("a", `members = [{ kind = "ServiceAccount", namespace = "b", name = "default", role = "view", scope = "cluster" }]`), tenant("b"))
	s.run("apply", "-parallelism=1")
	s.stranger(binding("both", "view", "a/default", "b/default"))
	s.destroysAll("-parallelism=1")
}

func TestConnectionComesFromTheEnvironmentButNeverByDefault(t *testing.T) {
	s := newScene(t)
	kubeconfig, err := os.ReadFile(s.cluster.Kubeconfig)
	s.must(err)
	s.must(os.Mkdir(filepath.Join(s.workspace.Dir, ".kube"), 0o700))
	s.must(os.WriteFile(filepath.Join(s.workspace.Dir, ".kube", "config"), kubeconfig, 0o600))
	s.setenv("KUBECONFIG", s.cluster.Kubeconfig)
	s.provider = ""
	s.write(tenant("acme"))
	s.refused("plan").has("no connection is configured")
	s.setenv("KUBE_CONFIG_PATH", "~/.kube/config")
	s.run("apply")
	s.get("Namespace acme")
}
