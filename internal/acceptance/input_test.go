package acceptance

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func TestBadInputIsRefusedAtPlanTime(t *testing.T) {
	s := newScene(t)
	for _, bad := range []struct{ arguments, complaint string }{
		{`namespaces = ["Acme"]`, `namespaces[0]: "Acme" is not valid`},
		{`quota = { "requests.cpu" = "8 cores" }`, `quota["requests.cpu"]: "8 cores" is not a quantity`},
		{`prune = { mode = "purge" }`, `prune.mode must be one of ["orphan" "owned" "cascade"], not "purge"`},
		{`prune = { keeps = [{ kind = "Secret" }] }`, `prune has no argument "keeps"`},
		{`prune = { keep = [{ Kind = "Secret" }] }`, `prune.keep[0] has no argument "Kind"`},
		{`prune = { keep = [{ kind = "ClusterRole", namespace = "acme" }] }`, "prune.keep[0]: ClusterRole is cluster-scoped"},
		{`members = [{ kind = "Group", name = "devs" }]`, `"role" is required`},
		{`timeouts = { delete = "soon" }`, "timeouts.delete must be a duration"},
		{manifests(configMap("a"), "kind: ConfigMap"), "manifests[0], document 2, line 7: apiVersion is missing"},
		{manifests(configMap("a"), configMap("a")), "duplicate object: ConfigMap acme/a is also in manifests[0], document 1"},
		{manifests(clusterRole("wide", "[]")), "ClusterRole is cluster-scoped"},
		{manifests(configMap("kube-system/a")), `namespace "kube-system" is not one of the tenant's`},
	} {
		s.write(tenant("acme", bad.arguments))
		s.fails("plan").has(bad.complaint)
	}
	s.write(`resource "kubelifecycle_tenant" "acme" { name = "Acme Inc" }`)
	s.fails("validate").has("name must be at most 63 lower-case letters")
	s.differs()
}

// Another resource of the same run may supply these, so a plan cannot know.
func TestAMissingRoleOrKindIsWarnedOfAndThenRefused(t *testing.T) {
	s := newScene(t)
	s.write(tenant("acme", `members = [{ kind = "Group", name = "devs", role = "admn" }]`))
	s.refused("apply").has(`Warning: members[0].role: there is no ClusterRole "admn"`, `Error: members[0].role: there is no ClusterRole "admn"`)
	s.write(tenant("acme", manifests(widget("w"))))
	s.refused("apply").has("Warning: The cluster does not serve Widget", "Error: The cluster does not serve Widget")
	s.write(tenant("acme", `prune = { keep = [{ kind = "PersistentVolumeClam" }] }`))
	s.run("plan").has("Warning: prune.keep[0] of tenant/acme names a kind that the cluster does not serve")
}

func TestAForbiddenVerbIsNamedBeforeAnyChange(t *testing.T) {
	s := newScene(t)
	grant := func(verbs string) {
		s.stranger(clusterRole("terraform", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]},
  {apiGroups: [""], resources: [secrets], verbs: ["*"]}, {apiGroups: [""], resources: [namespaces, serviceaccounts], verbs: `+verbs+"}]"))
	}
	grant("[get]")
	s.stranger(account("default/terraform"), binding("terraform", "terraform", "default/terraform"))
	s.remember()
	s.actAs("default", "terraform")
	config := tenant("acme", `service_accounts = ["deployer"]`)
	s.write(config)
	s.refused("plan").has("system:serviceaccount:default:terraform lacks rights", "create namespaces", "patch serviceaccounts in namespace acme")
	s.provider += "\nread_only_plans = true"
	s.write(config)
	s.run("plan")
	s.refused("apply").has("create namespaces")

	grant("[create, patch]")
	s.run("apply")
	s.refused("destroy").has("delete namespaces")
	grant("[delete]")
	s.destroysAll()
}

func TestADamagedNewerOrMissingRecordIsRefusedAndLeftAlone(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme"))
	const record = "Secret kube-system/kubelifecycle.tenant.acme"
	intact := s.field(record, "data.record")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, bad := range []struct{ format, data, complaint string }{
		{"2", intact, "was written by a newer release"},
		{"1", encode("rubbish"), "is damaged"},
		{"1", intact[:len(intact)-8], "is damaged"},
	} {
		s.patch(record, fmt.Sprintf(`{"data":{"format":%q,"record":%q}}`, encode(bad.format), bad.data))
		version := s.get(record).GetResourceVersion()
		s.refused("destroy", "-refresh=false").has(bad.complaint, "kube-system/kubelifecycle.tenant.acme")
		s.refused("apply").has(bad.complaint)
		s.hasField(record, "metadata.resourceVersion", version)
	}
	s.remove(record)
	s.refused("destroy").has("The record of tenant/acme is missing, but its objects are not", "Namespace acme")
	s.loseState()
	s.apply(tenant("acme", "adopt = true", `prune = { adopted = "delete" }`))
	s.destroysAll()
}

func TestALargeRecordIsShardedAndLeavesNoShard(t *testing.T) {
	s := newScene(t)
	store := s.store()
	record := lifecycle.NewRecord("tenant/large")
	record.Claim, record.Policy = "claim", lifecycle.DefaultPolicy()
	for range 60_000 {
		record.Entries = append(record.Entries, lifecycle.Entry{Ref: lifecycle.Ref{Kind: "ConfigMap", Name: rand.Text()}, UID: rand.Text(), Origin: lifecycle.Created})
	}
	s.must(store.Save(s.Context(), record))
	secrets := len(s.before.Diff(s.snapshot()))
	s.must(unless(secrets > 2, "the record was not sharded"))

	stale := s.record("tenant/large")
	s.must(store.Save(s.Context(), record))
	s.must(unless(len(s.before.Diff(s.snapshot())) == secrets, "a save left its predecessor's shards"))
	s.must(unless(errors.Is(store.Save(s.Context(), stale), lifecycle.ErrConflict), "a stale save was accepted"))
	s.must(unless(reflect.DeepEqual(s.record("tenant/large"), record), "the record did not come back whole"))
	s.must(store.Remove(s.Context(), record))
	s.differs()
}
