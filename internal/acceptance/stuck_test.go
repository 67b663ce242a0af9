package acceptance

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

func TestAStuckFinalizerIsNamedWithAWayOutThatWorks(t *testing.T) {
	core(t, func(s *scene) {
		config := tenant("acme", `timeouts = { delete = "12s" }`, `prune = { finalizer_grace = "1s" }`)
		s.apply(config)
		s.stranger(configMap("acme/held" + hold))
		printed := s.fails("destroy").has("Error: tenant/acme is not gone after 1", "s: 1 object remains",
			"ConfigMap acme/held finalizer example.com/hold, terminating for", "Run destroy again once its controller is back, or drop that finalizer:")
		s.get("Namespace acme") // which can still be kept, since its deletion has not begun
		if !strings.Contains(s.state(), "tenant/acme") {
			s.Fatal("the resource left the state")
		}
		_, advice, _ := strings.Cut(printed.text, lifecycle.OverridesVariable+"='")
		advice, _, _ = strings.Cut(advice, "'")
		s.setenv(lifecycle.OverridesVariable, advice)
		s.destroysAll()
	})
}

func TestAnObjectWithAFinalizerIsNotReportedDestroyed(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		e.stranger(namespace("acme"))
		e.remember()
		common := []string{"adopt = true", `timeouts = { delete = "7s", update = "7s" }`}
		e.apply(tenant("acme", append(common, `service_accounts = ["deployer"]`)...))
		e.patch("ServiceAccount acme/deployer", `{"metadata":{"finalizers":["example.com/hold","other.example/hold"]}}`)
		e.setenv(lifecycle.OverridesVariable, `{"tenant/acme":{"remove_finalizers":["example.com/*"],"finalizer_grace":"1h"}}`)
		e.fails(e.command(common...)).has("ServiceAccount acme/deployer finalizer example.com/hold and other.example/hold")

		e.setenv(lifecycle.OverridesVariable, `{"tenant/acme":{"remove_finalizers":["example.com/*"],"finalizer_grace":"0s"}}`)
		e.fails(e.command(common...)).has("ServiceAccount acme/deployer finalizer other.example/hold,")
		e.patch("ServiceAccount acme/deployer", `{"metadata":{"finalizers":null}}`)
		e.run(e.command(common...))
		e.leaves()
	})
}

func TestANamespaceIsNeverForceFinalized(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme", `timeouts = { delete = "20s" }`, `prune = { remove_finalizers = ["*"], finalizer_grace = "0s" }`))
	namespaces := s.cluster.Client.CoreV1().Namespaces()
	held, err := namespaces.Get(s.Context(), "acme", metav1.GetOptions{})
	s.must(err)
	held.Spec.Finalizers = append(held.Spec.Finalizers, "example.com/hold")
	_, err = namespaces.Finalize(s.Context(), held, metav1.UpdateOptions{})
	s.must(err)
	s.fails("destroy").has("Namespace acme", "spec.finalizers has example.com/hold")
	s.hasField("Namespace acme", "spec.finalizers.0", "example.com/hold")
}

func TestOverridesReplaceThePolicyButTheVariableOnlyNarrowsIt(t *testing.T) {
	s := newScene(t)
	config := tenant("acme", `prune = { keep = [{ name = "a" }] }`)
	s.apply(config)
	s.stranger(configMap("acme/a"), configMap("acme/b"), configMap("acme/c"))
	for override, complaint := range map[string]string{
		`{"tenant/acme":{"mode":"cascade"}}`:   `would widen mode from "owned" to "cascade"`,
		`{"tenant/acme":{"adopted":"delete"}}`: "would delete adopted objects",
		`{"tenant/acme":{"Keep":[]}}`:          `has no argument "Keep"`,
		`{"acme":{}}`:                          "is not an id",
	} {
		s.setenv(lifecycle.OverridesVariable, override)
		s.refused("destroy").has(complaint)
	}
	s.provider += "\n" + `prune_overrides = { "tenant/acme" = { keep = [{ name = "b" }] } }`
	s.write(config)
	s.setenv(lifecycle.OverridesVariable, `{"tenant/acme":{"keep":[{"name":"c"}]}}`)
	s.run("destroy")
	s.differs("+ Namespace acme", "+ ConfigMap acme/b", "+ ConfigMap acme/c")
}

func TestADeadAPIServiceBlocksBeforeAnythingIsDeleted(t *testing.T) {
	onDestroyAndUpdate(t, func(e ending) {
		e.apply(tenant("acme", `members = [{ kind = "Group", name = "devs", role = "admin" }]`))
		e.stranger(deadAPIService("default"))
		applied := e.settledSnapshot()
		e.fails(e.command()).has("is blocked", "APIService v1.dead.example.com is unavailable", "Nothing was deleted", "depends_on")
		if diff := applied.Diff(e.snapshot()); slices.ContainsFunc(diff, func(line string) bool { return line[0] != '+' }) {
			e.Fatalf("a blocked teardown changed %q", diff)
		}
		e.remove("APIService v1.dead.example.com")
		e.run(e.command())
		e.leaves()
	})
}

func TestABlockedTeardownWaitsForAnotherThatClearsTheWay(t *testing.T) {
	s := newScene(t)
	s.apply(tenant("acme"), tenant("backend"))
	// This one takes longer than a blocked teardown waits when nothing else is going on.
	s.stranger(widgetCRD, widget("backend/slow"+hold), deadAPIService("backend"))
	s.setenv(lifecycle.OverridesVariable, `{"tenant/backend":{"remove_finalizers":["example.com/hold"],"finalizer_grace":"6s"}}`)
	s.run("destroy")
	s.differs("+ CustomResourceDefinition widgets.example.com")
}

func TestAFailedListIsNeverTakenForAbsence(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	s.apply(tenant("acme"))
	s.stranger(binding("acme-admin", "cluster-admin", "acme/default"))
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if strings.HasSuffix(r.Path, "/clusterrolebindings") {
			http.Error(w, "storage is unwell", http.StatusInternalServerError)
			return
		}
		forward(w)
	})
	s.refused("destroy").has("clusterrolebindings.rbac.authorization.k8s.io cannot be listed")
	proxy.Intercept(nil)
	s.destroysAll()
}

func TestCtrlCStopsCleanlyAndARerunFinishes(t *testing.T) {
	s := newScene(t)
	interrupt := func(cli *running, when func() bool) output {
		s.eventually(func() error { return unless(when(), "it is too early to interrupt") })
		s.must(cli.command.Process.Signal(os.Interrupt))
		return cli.wait(false)
	}
	s.write(tenant("acme", manifests(strings.ReplaceAll(deployment("web"), image, "never-starts"))))
	interrupt(s.start("apply"), func() bool { return s.field("Deployment acme/web", "status.replicas") == "1" }).has("when interrupted")
	s.apply(tenant("acme", manifests(deployment("web")))).has("tainted")

	s.stranger(configMap("acme/held" + hold))
	interrupt(s.start("destroy"), func() bool { return s.field("ConfigMap acme/held", "metadata.deletionTimestamp") != "" }).
		has("tenant/acme is not gone when interrupted", "ConfigMap acme/held")
	s.patch("ConfigMap acme/held", `{"metadata":{"finalizers":null}}`)
	s.destroysAll()
}

func TestKilledRunsEndAsUndisturbedOnesDo(t *testing.T) {
	t.Parallel()
	const record = "secrets/kubelifecycle.tenant.acme"
	for name, at := range map[string]struct {
		apply, destroy func(testcluster.Request) bool
	}{
		"early":  {request(http.MethodPost, "/secrets"), request(http.MethodPut, record)},
		"middle": {request(http.MethodPatch, "/namespaces/acme-dev"), request(http.MethodDelete, "/statefulsets/db")},
		"late":   {request(http.MethodPatch, "/stamped"), request(http.MethodDelete, "/namespaces/acme-prod")},
		"last":   {request(http.MethodPut, record), request(http.MethodDelete, record)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			proxy := s.throughProxy()
			s.write(tenant("acme", fullTenant, manifests(configMap("stamped")), `prune = { keep = [{ kind = "pvc" }] }`))
			s.killAfter(proxy, at.apply, "apply")
			s.run("apply")
			s.plansNothing()

			s.stranger(statefulSet("acme-dev/db", "Delete"), binding("acme-admin", "cluster-admin", "acme-prod/deployer"))
			s.awaitField("StatefulSet acme-dev/db", "status.readyReplicas", "1")
			s.killAfter(proxy, at.destroy, "destroy")
			s.run("destroy")
			s.differs("+ Namespace acme-dev", "+ PersistentVolumeClaim acme-dev/data-db-0", "+ PersistentVolume pvc-*")
			s.survive("Namespace acme-dev")()
		})
	}
}

func TestAKilledUpdateIsResumed(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	s.apply(tenant("acme", `namespaces = ["one", "two"]`))
	s.write(`resource "kubelifecycle_tenant" "acme" {
name       = "renamed"
namespaces = ["one", "three"]
}`)
	s.killAfter(proxy, request(http.MethodDelete, "/namespaces/two"), "apply")
	s.run("apply")
	s.differs("+ Namespace one", "+ Namespace three", "+ Secret kube-system/kubelifecycle.tenant.renamed")
	s.destroysAll()
}

func TestAFailedRenameCanBeTakenBack(t *testing.T) {
	s := newScene(t)
	s.apply(extension("addon", manifests(configMap("settings"))))
	for _, name := range []string{"second", "third"} {
		s.write(strings.Replace(extension("addon", `timeouts = { update = "5s" }`, manifests(configMap("settings"), job(name, "never-starts"))), `name = "addon"`, `name = "`+name+`"`, 1))
		s.fails("apply").has("is not ready")
	}
	s.apply(extension("addon", manifests(configMap("settings"))))
	s.differs("+ ConfigMap default/settings", "+ Secret kube-system/kubelifecycle.extension.addon")
	s.plansNothing()
}

func TestLostRepliesChangeNothing(t *testing.T) {
	s := newScene(t)
	proxy := s.throughProxy()
	var seen sync.Map
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if _, again := seen.LoadOrStore(r.String(), true); again || !r.Mutates() {
			forward(w)
			return
		}
		forward(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	})
	s.apply(tenant("acme", fullTenant))
	s.plansNothing()
	s.stranger(binding("acme-admin", "cluster-admin", "acme-dev/deployer"))
	seen.Clear()
	s.destroysAll()
}

func TestAnExecTokenThatExpiresIsRenewed(t *testing.T) {
	s := newScene(t)
	s.stranger(account("default/first"), account("default/second"), binding("terraform", "cluster-admin", "default/first", "default/second"))
	s.remember()
	proxy := s.throughProxy()
	credential := filepath.Join(s.TempDir(), "credential.json")
	issue := func(account string) {
		s.must(os.WriteFile(credential, fmt.Appendf(nil, `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`,
			s.token("default", account)), 0o600))
	}
	issue("first")
	s.provider = fmt.Sprintf(`host = %q
cluster_ca_certificate = %q
exec = { api_version = "client.authentication.k8s.io/v1", command = "cat", args = [%q] }`, proxy.Config.Host, proxy.Config.CAData, credential)
	s.apply(tenant("acme", fullTenant))

	// From the first delete on, the old token is refused until the client has come back with a new one.
	var expired atomic.Bool
	old := "Bearer " + s.execToken(credential)
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.Method == http.MethodDelete && !expired.Swap(true) {
			issue("second")
		}
		if expired.Load() && r.Authorization == old {
			http.Error(w, "token expired", http.StatusUnauthorized)
			return
		}
		forward(w)
	})
	s.destroysAll()
	s.must(unless(expired.Load(), "the token never expired"))
}

func (s *scene) execToken(path string) string {
	var credential struct{ Status struct{ Token string } }
	text, err := os.ReadFile(path)
	s.must(errors.Join(err, json.Unmarshal(text, &credential)))
	return credential.Status.Token
}
