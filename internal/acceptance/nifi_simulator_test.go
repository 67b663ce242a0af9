package acceptance

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

// nifiSimulator simulates NiFiKop's cluster and task loops on the real CRD, with their bugs. It makes
// one transition of each loop for each cluster in a pass, so that anything can land between two.
type nifiSimulator struct {
	*scene
	mutex sync.Mutex
	// frozen holds each cluster still while its node 3 is at "<state>/<step>", less the prefix "Graceful".
	frozen map[string]string
	// lost names the nodes whose pod it deleted before they had offloaded.
	lost   []string
	passes atomic.Int64
}

// nifiCluster is what the simulator reads of one.
type nifiCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Nodes []struct {
			ID int64 `json:"id"`
		} `json:"nodes"`
		Service struct {
			Headless bool `json:"headlessEnabled"`
		} `json:"service"`
	} `json:"spec"`
	Status struct {
		Nodes map[string]struct {
			Ready  bool `json:"podIsReady"`
			Action struct {
				State string `json:"actionState"`
				Step  string `json:"actionStep"`
			} `json:"gracefulActionState"`
		} `json:"nodesState"`
	} `json:"status"`
}

func (c *nifiCluster) at(id string) string {
	action := c.Status.Nodes[id].Action
	return strings.TrimPrefix(action.State, "Graceful") + "/" + action.Step
}

func (s *scene) simulateNifi() *nifiSimulator {
	crd, err := os.ReadFile(data(s.T, "nifikop/nificlusters-crd.yaml"))
	s.must(err)
	s.stranger(string(crd))
	n := &nifiSimulator{scene: s, frozen: map[string]string{}}
	s.controlEvery(150*time.Millisecond, n.pass)
	return n
}

// add makes a cluster with node 1, which is a stranger's.
func (n *nifiSimulator) add(name string, headless bool) {
	n.stranger(object("nifi.konpyutaika.com/v1", "NifiCluster", "default/"+name,
		fmt.Sprintf("spec: {service: {headlessEnabled: %t}, nodeConfigGroups: {workers: {isNode: true}, big: {isNode: true}}, nodes: [{id: 1, nodeConfigGroup: workers}]}", headless)))
}

func (n *nifiSimulator) freeze(cluster, at string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.frozen[cluster] = at
}

func (n *nifiSimulator) awaitAt(cluster, id, at string) {
	n.Helper()
	n.eventually(func() error {
		c := kube.As[nifiCluster](n.get("NifiCluster default/" + cluster))
		_, has := c.Status.Nodes[id]
		return unless(has && c.at(id) == at, fmt.Sprintf("node %s of %s is at %s, not %s", id, cluster, c.at(id), at))
	})
}

func (n *nifiSimulator) pass(ctx context.Context) {
	defer n.passes.Add(1)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	clusters, _ := n.cluster.List(ctx, "NifiCluster")
	all, err := n.cluster.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(clusters); i++ {
		c, pods := kube.As[nifiCluster](&clusters[i]), map[string]corev1.Pod{}
		for _, pod := range all.Items {
			if pod.Labels["nifi_cr"] == c.Name {
				pods[pod.Labels["nodeId"]] = pod
			}
		}
		if _, has := c.Status.Nodes["3"]; (!has || n.frozen[c.Name] != c.at("3")) && !n.clusterLoop(ctx, &c, pods) {
			n.taskLoop(ctx, &c, pods)
		}
	}
}

// setEntry sets a node's entry, or with "" deletes it. It reports that a transition was made.
func (n *nifiSimulator) setEntry(ctx context.Context, c *nifiCluster, id, at string, ready bool) bool {
	entry := "null"
	if state, step, ok := strings.Cut(at, "/"); ok {
		if state != "" {
			state = "Graceful" + state
		}
		entry = fmt.Sprintf(`{"configurationState":"ConfigInSync","initClusterNode":false,"podIsReady":%t,"gracefulActionState":{"actionState":%q,"actionStep":%q,"errorMessage":""}}`, ready, state, step)
	}
	patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"status":{"state":"ClusterRunning","nodesState":{%q:%s}}}`, c.ResourceVersion, id, entry)
	_, _ = n.cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "nifi.konpyutaika.com", Version: "v1", Resource: "nificlusters"}).
		Namespace("default").Patch(ctx, c.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return true
}

func (n *nifiSimulator) clusterLoop(ctx context.Context, c *nifiCluster, pods map[string]corev1.Pod) bool {
	outside := maps.Clone(pods)
	for _, node := range c.Spec.Nodes {
		id := fmt.Sprint(node.ID)
		pod, hasPod := pods[id]
		ready := pod.Status.Phase == corev1.PodRunning
		switch delete(outside, id); {
		case !hasPod:
			return n.startNode(ctx, c, id)
		case c.at(id) == "UpscaleRunning/CONNECTED" && ready:
			return n.setEntry(ctx, c, id, "UpscaleSucceeded/", true)
		case c.at(id) == "UpscaleSucceeded/" && ready != c.Status.Nodes[id].Ready:
			return n.setEntry(ctx, c, id, c.at(id), ready)
		}
	}
	for id, pod := range outside {
		_, hasEntry := c.Status.Nodes[id]
		switch at := c.at(id); {
		case pod.DeletionTimestamp != nil:
		case at == "DownscaleRunning/OFFLOADED":
			return n.setEntry(ctx, c, id, "DownscaleRunning/POD_REMOVING", false)
		case at == "DownscaleRunning/POD_REMOVING", !hasEntry, len(c.Spec.Nodes) == 0:
			if at != "DownscaleRunning/POD_REMOVING" {
				n.lost = append(n.lost, c.Name+"-"+id)
			}
			// Without a headless Service, it deletes one under the wrong name, and gives up.
			if _ = n.cluster.Delete(ctx, "Pod default/"+pod.Name); c.Spec.Service.Headless {
				_ = n.cluster.Delete(ctx, fmt.Sprintf("Secret default/%s-config-%s", c.Name, id))
				n.setEntry(ctx, c, id, "DownscaleSucceeded/POD_REMOVED", false)
			}
			return true
		case at == "UpscaleSucceeded/", at == "UpscaleRequired/":
			return n.setEntry(ctx, c, id, "DownscaleRequired/", false)
		}
	}
	return false
}

func (n *nifiSimulator) startNode(ctx context.Context, c *nifiCluster, id string) bool {
	state := "UpscaleRequired/"
	if c.at(id) == "UpscaleSucceeded/" || (id == "3" && n.frozen[c.Name] == "/") { // the latter is a crash between its two writes
		state = c.at(id)
	}
	meta := fmt.Sprintf(`, labels: {app: nifi, nifi_cr: %[1]s, nodeId: %[2]q}, ownerReferences: [{apiVersion: nifi.konpyutaika.com/v1, kind: NifiCluster, name: %[1]s, uid: %[3]s}]`, c.Name, id, c.UID)
	_ = n.cluster.Apply(ctx, joinAll(object("v1", "Secret", fmt.Sprintf("default/%s-config-%s%s", c.Name, id, meta)),
		object("v1", "Pod", fmt.Sprintf("default/%s-%s-node%s", c.Name, id, meta), fmt.Sprintf("spec: {terminationGracePeriodSeconds: 1, containers: [{name: nifi, image: %q}]}", image))))
	for range 5 { // the operator retries a stale write
		n.setEntry(ctx, c, id, state, false)
		if live, _ := n.cluster.Get(ctx, "NifiCluster default/"+c.Name); live != nil {
			if *c = kube.As[nifiCluster](live); c.at(id) == state {
				break
			}
		}
	}
	return true
}

var nifiProgress = map[string]string{
	"UpscaleRequired/": "UpscaleRunning/CONNECTING", "UpscaleRunning/CONNECTING": "UpscaleRunning/CONNECTED",
	"DownscaleRequired/": "DownscaleRunning/DISCONNECTING", "DownscaleRunning/DISCONNECTING": "DownscaleRunning/DISCONNECTED",
	"DownscaleRunning/DISCONNECTED": "DownscaleRunning/OFFLOADING", "DownscaleRunning/OFFLOADING": "DownscaleRunning/OFFLOADED",
}

func (n *nifiSimulator) taskLoop(ctx context.Context, c *nifiCluster, pods map[string]corev1.Pod) {
	ids := slices.Sorted(maps.Keys(c.Status.Nodes))
	for _, id := range ids {
		if c.at(id) != "DownscaleSucceeded/POD_REMOVED" {
			continue
		}
		// It would drop the entry of a node that is yet to offload as well.
		if i := slices.IndexFunc(ids, func(other string) bool { return c.at(other) == "DownscaleRequired/" }); i >= 0 {
			id = ids[i]
		}
		n.setEntry(ctx, c, id, "", false)
		return
	}
	for _, id := range ids {
		if next := nifiProgress[c.at(id)]; next != "" && pods[id].Status.Phase == corev1.PodRunning {
			n.setEntry(ctx, c, id, next, c.Status.Nodes[id].Ready)
			return
		}
	}
}

// hasOnly checks that a cluster has no trace of any other node, and that no data was lost.
func (n *nifiSimulator) hasOnly(cluster string, ids ...string) {
	n.Helper()
	c := kube.As[nifiCluster](n.get("NifiCluster default/" + cluster))
	var inSpec []string
	for _, node := range c.Spec.Nodes {
		inSpec = append(inSpec, fmt.Sprint(node.ID))
	}
	slices.Sort(inSpec)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if entries := slices.Sorted(maps.Keys(c.Status.Nodes)); !slices.Equal(inSpec, ids) || !slices.Equal(entries, ids) || len(n.lost) > 0 || len(c.Annotations) != len(ids)-1 {
		n.Fatalf("%s has nodes %v, entries %v and annotations %v, and these lost data: %v", cluster, inSpec, entries, c.Annotations, n.lost)
	}
}
