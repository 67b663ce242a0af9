package acceptance

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

func newNifi(t *testing.T) *nifiSimulator {
	t.Helper()
	needsLocalCluster(t)
	data(t, "nifikop")
	return newScene(t).simulateNifi()
}

func nifiNodes(cluster, nodes string, arguments ...string) string {
	return block("nifi_nodes", cluster, append(arguments, fmt.Sprintf("nifi_cluster = %q\nnamespace = \"default\"\nnodes = {%s}", cluster, nodes))...)
}

const (
	node2 = `2 = { node_config_group = "workers" }, `
	node3 = `3 = { node_config_group = "workers" }, `
)

// plainPatch sets the spec's nodes as kubectl would.
func (n *nifiSimulator) plainPatch(cluster string, ids ...int) {
	var nodes []string
	for _, id := range ids {
		nodes = append(nodes, fmt.Sprintf(`{"id":%d,"nodeConfigGroup":"workers"}`, id))
	}
	n.patch("NifiCluster default/"+cluster, `{"spec":{"nodes":[`+strings.Join(nodes, ",")+`]}}`)
}

// landing is where node 3 is when its removal comes, and what a stranger does to it there.
type landing struct {
	at                        string
	removes, putsBack, evicts bool
	notHeadless               bool
}

func TestANifiNodeGoesWhereverItsRemovalLands(t *testing.T) {
	n := newNifi(t)
	landings := map[string]landing{
		"required": {at: "UpscaleRequired/"}, "connecting": {at: "UpscaleRunning/CONNECTING"}, "connected": {at: "UpscaleRunning/CONNECTED"},
		"leaving": {at: "DownscaleRequired/"}, "disconnecting": {at: "DownscaleRunning/DISCONNECTING"}, "removing": {at: "DownscaleRunning/POD_REMOVING"},
		"removed": {at: "DownscaleSucceeded/POD_REMOVED"},
		"s1":      {at: "UpscaleRunning/CONNECTING", removes: true},
		"s2":      {at: "/"}, "s2-outside": {at: "/", removes: true},
		"s3":       {at: "UpscaleSucceeded/", notHeadless: true},
		"s4-early": {at: "DownscaleRunning/DISCONNECTED", evicts: true}, "s4": {at: "DownscaleRunning/OFFLOADED", evicts: true},
		"s5": {at: "DownscaleRunning/OFFLOADING", putsBack: true},
	}
	var resources []string
	for name, l := range landings {
		n.freeze(name, l.at)
		n.add(name, !l.notHeadless)
		resources = append(resources, nifiNodes(name, node3, "wait = false", `timeouts = { delete = "2m" }`))
	}
	for name := range landings {
		n.awaitAt(name, "1", "UpscaleSucceeded/")
	}
	n.remember()
	n.apply(resources...)
	for name, l := range landings {
		if strings.HasPrefix(l.at, "Downscale") {
			n.awaitAt(name, "3", "UpscaleSucceeded/")
			n.plainPatch(name, 1)
		}
	}
	for name, l := range landings {
		switch n.awaitAt(name, "3", l.at); {
		case l.removes:
			n.plainPatch(name, 1)
		case l.putsBack:
			n.plainPatch(name, 1, 3)
		case l.evicts:
			n.remove("Pod default/" + name + "-3-node")
		}
	}

	n.freeze("s1", "")
	n.awaitAt("s1", "3", "UpscaleRunning/CONNECTED")
	passes := n.passes.Load()
	n.eventually(func() error { return unless(n.passes.Load() > passes+5, "the simulator has stopped") })
	n.awaitAt("s1", "3", "UpscaleRunning/CONNECTED") // a plain patch sticks

	// Each cluster moves on only once the teardown has met it where it is.
	proxy := n.throughProxy()
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if forward(w); r.Method == http.MethodPut {
			_, name, _ := strings.Cut(r.Path, "kubelifecycle.nifi-nodes.")
			time.AfterFunc(time.Second, func() { n.freeze(name, "") })
		}
	})
	n.write(resources...)
	n.destroysAll("-parallelism=20")
	for name := range landings {
		n.hasOnly(name, "1")
	}
}

func TestNifiNodesChangeOneAtATimeAndSurviveEveryKill(t *testing.T) {
	n := newNifi(t)
	n.add("flow", false)
	n.awaitAt("flow", "1", "UpscaleSucceeded/")
	n.remember()
	proxy := n.throughProxy()
	n.write(nifiNodes("flow", `1 = { node_config_group = "workers" }`))
	n.refused("apply").has("NifiNode default/flow-1 on nifi exists already")

	n.write(nifiNodes("flow", node2+node3))
	for nth := int64(1); ; nth++ {
		var writes atomic.Int64
		if !n.tryToKill(proxy, func(r testcluster.Request) bool { return r.Mutates() && writes.Add(1) == nth }, "apply") {
			break
		}
	}
	n.hasOnly("flow", "1", "2", "3")
	n.plansNothing()

	// Somebody takes a node out, and puts it back too late.
	n.freeze("flow", "DownscaleRunning/OFFLOADED")
	n.plainPatch("flow", 1, 2)
	n.awaitAt("flow", "3", "DownscaleRunning/OFFLOADED")
	n.plainPatch("flow", 1, 2, 3)
	n.freeze("flow", "")
	n.apply(nifiNodes("flow", node3+`2 = { node_config_group = "big" }`)).has("node 3 is GracefulDownscaleRunning, at step OFFLOADED")
	n.hasOnly("flow", "1", "2", "3")
	n.hasField("NifiCluster default/flow", "spec.nodes.1.nodeConfigGroup", "big")
	n.loseState()
	n.run("import", "kubelifecycle_nifi_nodes.flow", "nifi_nodes/flow")
	n.plansNothing()

	kills := 0
	for n.tryToKill(proxy, testcluster.Request.Mutates, "destroy", "-refresh=false") {
		kills++
	}
	n.must(unless(kills >= 8, fmt.Sprint("killed only ", kills, " times")))
	n.differs()
	n.hasOnly("flow", "1")

	n.apply(nifiNodes("flow", node3, `timeouts = { delete = "4s" }`))
	n.freeze("flow", "DownscaleRequired/")
	running := n.start("destroy")
	n.awaitAt("flow", "3", "DownscaleRequired/")
	n.patch("NifiCluster default/flow", `{"status":{"nodesState":{"3":{"gracefulActionState":{"actionStep":"OFFLOADING","errorMessage":"Timed out waiting for the task to complete"}}}}}`, "status")
	running.wait(false).has("is not gone after", "node 3 is GracefulDownscaleRequired, at step OFFLOADING, not in the spec: Timed out waiting for the task to complete")
	n.get("Pod default/flow-3-node")

	n.add("lone", true)
	other := n.another()
	other.apply(nifiNodes("lone", `1 = { node_config_group = "workers" }`, "adopt = true", `prune = { adopted = "delete" }`))
	other.refused("destroy").has("NifiCluster default/lone would have no node left")
}
