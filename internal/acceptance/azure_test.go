package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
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
	in.destroysAll() // what Azure left in the cluster
}

func TestAzuresFaultsAreNamedAndLoseNothing(t *testing.T) {
	in := newInstall(t, "azure_flux")
	in.git.commit("apps", configMap("default/ours"))
	in.git.commit("theirs", configMap("default/theirs"))
	answer := func(method string, status int, code string, times int) {
		in.arm.change(func() {
			in.arm.fault = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != method || times == 0 {
					return false
				}
				times--
				w.Header().Set("Retry-After", "1")
				armError(w, status, code)
				return true
			}
		})
	}
	config := in.config("", "apps")
	in.write(strings.Replace(config, "managedClusters/cluster", "managedClusters/cluster/../other", 1))
	in.refused("plan").has("azure.cluster_id", "is not /subscriptions/")
	in.write(config)
	answer(http.MethodGet, http.StatusTooManyRequests, "TooManyRequests", -1)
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

	answer(http.MethodPatch, http.StatusForbidden, "AuthorizationFailed", -1)
	in.refused("destroy").has("FluxConfiguration theirs on azure", "403 Forbidden: AuthorizationFailed")
	answer("", 0, "", 0)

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
