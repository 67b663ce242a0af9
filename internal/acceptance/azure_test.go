package acceptance

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// This is why the teardown suspends first. It also shows that the simulator can lose a workload.
func TestOnAzureTheNaiveOrderPrunes(t *testing.T) {
	in := newInstall(t, "azure_flux")
	in.git.commit("apps", configMap("default/workload"))
	in.apply(in.config("", "apps"))
	in.get("ConfigMap default/workload")
	for i, key := range []string{"fluxConfigurations/apps", "extensions/flux"} {
		in.arm.call(http.MethodDelete, key, "")
		in.eventually(func() error { return unless(len(in.arm.keys()) == 1-i, key+" is still there") })
	}
	in.gone("ConfigMap default/workload")
	in.settle()
	in.destroysAll() // what Azure left in the cluster
}

func TestAzuresFaultsAreNamedAndLoseNothing(t *testing.T) {
	in := newInstall(t, "azure_flux")
	in.git.commit("apps", configMap("default/ours"))
	in.git.commit("theirs", configMap("default/theirs"))
	answer := func(method string, status int, code string, times int64) {
		var answered atomic.Int64
		in.arm.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			if r.Method != method || answered.Add(1) > times {
				forward(w)
				return
			}
			w.Header().Set("Retry-After", "1")
			armError(w, status, code)
		})
	}
	config := in.config("", "apps")
	in.write(strings.Replace(config, "managedClusters/cluster", "managedClusters/cluster/../other", 1))
	in.refused("plan").has("azure.cluster_id", "is not /subscriptions/")
	in.write(config)
	answer(http.MethodGet, http.StatusTooManyRequests, "TooManyRequests", math.MaxInt64)
	in.refused("plan").has("429 Too Many Requests: TooManyRequests")

	answer(http.MethodPut, http.StatusTooManyRequests, "TooManyRequests", 2)
	in.arm.change(func() { in.arm.failing = http.MethodPut })
	in.fails("apply").has("Extension flux on azure", "Azure's operation failed: OperationFailed: simulated").lacks(azureToken)
	in.arm.change(func() { in.arm.failing = "" })
	in.run("apply")
	in.arm.call(http.MethodPut, "fluxConfigurations/theirs", fmt.Sprintf(`{"properties":{"namespace":"default",
"gitRepository":{"url":%q,"repositoryRef":{"branch":"main"}},"kustomizations":{"k":{"path":"./theirs","prune":true}}}}`, in.git.url))
	in.awaitField("Kustomization default/theirs-k", "status.inventory.entries.0.v", "v1")
	survived := in.survive("ConfigMap default/ours", "ConfigMap default/theirs")

	answer(http.MethodPatch, http.StatusForbidden, "AuthorizationFailed", math.MaxInt64)
	in.refused("destroy").has("FluxConfiguration theirs on azure", "403 Forbidden: AuthorizationFailed")
	in.arm.Intercept(nil)

	// Azure says that the configurations are suspended, but the cluster never hears of it.
	in.arm.change(func() { in.arm.agentDown = true })
	in.apply(strings.Replace(config, `delete = "2m"`, `delete = "12s"`, 1))
	in.get("Deployment flux-system/source-controller") // which the refused destroy has recorded
	in.refused("destroy").has("Kustomization default/theirs-k Azure reports it suspended, but in the cluster it is not")
	in.arm.change(func() { in.arm.agentDown, in.arm.failing = false, http.MethodDelete })
	in.apply(config)
	in.fails("destroy").has("delete FluxConfiguration", "Azure's operation failed")

	in.arm.change(func() { in.arm.failing = "" })
	in.run("destroy")
	survived()
	in.differs("+ ConfigMap default/ours", "+ ConfigMap default/theirs")
	in.must(unless(len(in.arm.keys()) == 0, "Azure still has resources"))
}

func TestAnArcClusterIsTornDownAlike(t *testing.T) {
	in := newInstall(t, "azure_flux")
	in.arm.change(func() { in.arm.clusterID = arcClusterID })
	in.git.commit("apps", configMap("default/workload"))
	in.apply(strings.Replace(in.config("", "apps"), azureClusterID, arcClusterID, 1))
	var extension string
	in.arm.change(func() { extension = in.arm.resources["extensions/flux"].body })
	output{t, extension}.has(`"identity":{"type":"SystemAssigned"}`)
	in.plansNothing()
	survived := in.survive("ConfigMap default/workload")
	in.run("destroy")
	survived()
	in.differs("+ ConfigMap default/workload")
	in.must(unless(len(in.arm.keys()) == 0, "Azure still has resources"))
}

func TestEveryWriteToAzureMayBeCutOff(t *testing.T) {
	t.Parallel()
	for _, moment := range testcluster.Moments {
		t.Run(string(moment), func(t *testing.T) {
			in := newInstall(t, "azure_flux")
			for _, dir := range []string{"old", "new"} {
				in.git.commit(dir, configMap("default/"+dir))
			}
			cutOff := func(command string, writes int, keys string) {
				t.Helper()
				var got int
				if moment == testcluster.LoseReply {
					got = in.loseEachReply(command)
				} else {
					got = in.killAtEachWrite(moment, command)
				}
				if got != writes || strings.Join(in.arm.keys(), " ") != keys {
					t.Fatalf("%s was cut off %d times and left %q, want %d and %q", command, got, in.arm.keys(), writes, keys)
				}
			}
			in.write(in.config("", "old"))
			cutOff("apply", 2, "extensions/flux fluxConfigurations/old")
			oldSurvived := in.survive("ConfigMap default/old")
			in.write(in.config("", "new"))
			cutOff("apply", 3, "extensions/flux fluxConfigurations/new")
			in.plansNothing()
			newSurvived := in.survive("ConfigMap default/new")
			cutOff("destroy", 3, "")
			oldSurvived()
			newSurvived()
			in.differs("+ ConfigMap default/old", "+ ConfigMap default/new")
		})
	}
}

// loseEachReply runs a command once, and loses the first reply to each write to Azure.
func (in *install) loseEachReply(command string) int {
	in.Helper()
	var seen sync.Map
	var lost atomic.Int32
	in.arm.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if _, again := seen.LoadOrStore(r, true); again || !r.Mutates() {
			forward(w)
			return
		}
		lost.Add(1)
		forward(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	})
	defer in.arm.Intercept(nil)
	in.run(command)
	return int(lost.Load())
}

// killAtEachWrite runs a command until it succeeds, and kills each run at its first new write to Azure.
func (in *install) killAtEachWrite(moment testcluster.Moment, command string) int {
	in.Helper()
	var done sync.Map
	for kills := 0; ; kills++ {
		var first atomic.Value
		matches := func(r testcluster.Request) bool {
			_, old := done.Load(r)
			return r.Mutates() && !old && (first.CompareAndSwap(nil, r) || first.Load() == r)
		}
		var arm interceptable = in.arm
		if moment == testcluster.DieBefore {
			arm = withholding{arm, matches}
		}
		if !in.tryToKill(arm, matches, command) {
			return kills
		}
		done.Store(first.Load(), true)
	}
}
