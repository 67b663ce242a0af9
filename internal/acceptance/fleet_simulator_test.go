package acceptance

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// The forms of the Fleet simulator.
const (
	fleetCurrent = "current"
	fleetLeaking = "leaking" // as before v0.14: a Cluster's namespace stays
	fleetDown    = "down"
)

// fleetSimulator simulates Fleet's controllers and its agents, on the real CRDs. It reaches a member
// only through the kubeconfig that the hub holds. A Cluster labelled shop gets the bundle "shop",
// which a running agent uninstalls as soon as the Cluster goes.
type fleetSimulator struct {
	*scene
	member *testcluster.Cluster
	form   atomic.Value
	agents map[string]string // namespace by cluster, of those that have joined
}

func (s *scene) installFleetCRDs() {
	text, err := os.ReadFile(data(s.T, "fleet/crds.yaml"))
	s.must(err)
	wanted := regexp.MustCompile(`(?m)^  name: (clusters|clusterregistrations|clusterregistrationtokens|bundles|bundledeployments)\.fleet`)
	s.stranger(slices.DeleteFunc(strings.Split(string(text), "\n---\n"), func(document string) bool { return !wanted.MatchString(document) })...)
	s.stranger(namespace("fleet-default"), namespace("cattle-fleet-clusters-system"))
}

func (s *scene) simulateFleet(member *testcluster.Cluster) *fleetSimulator {
	s.installFleetCRDs()
	f := &fleetSimulator{scene: s, member: member, agents: map[string]string{}}
	f.form.Store(fleetCurrent)
	s.control(f.reconcile)
	return f
}

func fleetObject(kind, name string) string {
	return object("fleet.cattle.io/v1alpha1", kind, name)
}

func fleetNamespace(cluster string) string {
	return fleet.ClusterNamespace(fleet.ClusterKind.At("fleet-default", cluster))
}

// madeFor is the metadata by which Fleet ties an object to its owner.
func madeFor(kind, name string) string {
	return fmt.Sprintf(`, labels: {fleet.cattle.io/managed: "true"}, annotations: {objectset.rio.cattle.io/owner-gvk: "fleet.cattle.io/v1alpha1, Kind=%s",
  objectset.rio.cattle.io/owner-name: %s, objectset.rio.cattle.io/owner-namespace: fleet-default}`, kind, name)
}

func clusterNamespace(name, cluster string) string {
	return namespace(fmt.Sprintf(`%s, labels: {fleet.cattle.io/managed: "true"}, annotations: {fleet.cattle.io/cluster: %s, fleet.cattle.io/cluster-namespace: fleet-default}`, name, cluster))
}

func joinAll(documents ...string) string { return strings.Join(documents, "\n---\n") }

func (f *fleetSimulator) reconcile(ctx context.Context) {
	clusters, err := f.cluster.List(ctx, "Cluster")
	if err != nil {
		return
	}
	f.uninstall(ctx, clusters)
	if f.form.Load() == fleetDown {
		return
	}
	tokens, _ := f.cluster.List(ctx, "ClusterRegistrationToken")
	for i := range tokens {
		if name := tokens[i].GetName(); kube.Text(&tokens[i], "status", "secretName") == "" {
			_ = f.issue(ctx, name)
		}
	}
	for i := range clusters {
		switch cluster := &clusters[i]; {
		case cluster.GetDeletionTimestamp() != nil:
			if f.form.Load() == fleetCurrent {
				_ = f.cluster.Delete(ctx, "Namespace "+fleetNamespace(cluster.GetName()))
			}
			_ = f.cluster.Patch(ctx, "Cluster fleet-default/"+cluster.GetName(), `{"metadata":{"finalizers":null}}`)
		case kube.Text(cluster, "status", "agent", "lastSeen") == "" && kube.Text(cluster, "spec", "kubeConfigSecret") != "":
			if err := f.join(ctx, cluster); err != nil && ctx.Err() == nil {
				f.Logf("the simulator cannot import %s yet: %v", cluster.GetName(), err)
			}
		}
	}
	for _, kind := range []string{"Bundle", "BundleDeployment"} {
		objects, _ := f.cluster.List(ctx, kind)
		for _, o := range objects {
			if o.GetDeletionTimestamp() != nil {
				_ = f.cluster.Patch(ctx, kind+" "+o.GetNamespace()+"/"+o.GetName(), `{"metadata":{"finalizers":null}}`)
			}
		}
	}
}

func (f *fleetSimulator) issue(ctx context.Context, token string) error {
	name := "fleet-default/" + token + madeFor("ClusterRegistrationToken", token)
	return cmp.Or(f.cluster.Apply(ctx, joinAll(account(name), binding(name, "view", "fleet-default/"+token),
		object("v1", "Secret", name, `stringData: {values: "token: registration-secret\nclusterNamespace: fleet-default\n"}`))),
		f.cluster.Patch(ctx, "ClusterRegistrationToken fleet-default/"+token, fmt.Sprintf(`{"status":{"secretName":%q}}`, token), "status"))
}

// uninstall is the agents' part, which goes on while the hub's controllers are down.
func (f *fleetSimulator) uninstall(ctx context.Context, clusters []unstructured.Unstructured) {
	for name, agent := range f.agents {
		if slices.ContainsFunc(clusters, func(c unstructured.Unstructured) bool { return c.GetName() == name && c.GetDeletionTimestamp() == nil }) {
			continue
		}
		pods, _ := f.member.List(ctx, "Pod "+agent+"/")
		if slices.ContainsFunc(pods, func(pod unstructured.Unstructured) bool { return strings.HasPrefix(pod.GetName(), "fleet-agent") }) {
			_ = f.member.Delete(ctx, "Deployment default/web")
		}
		delete(f.agents, name)
	}
}

func (f *fleetSimulator) join(ctx context.Context, cluster *unstructured.Unstructured) error {
	name, agent := cluster.GetName(), cmp.Or(kube.Text(cluster, "spec", "agentNamespace"), "cattle-fleet-system")
	member, err := f.heldBy(ctx, "Secret fleet-default/"+kube.Text(cluster, "spec", "kubeConfigSecret"))
	if err != nil {
		return err
	}
	onMember := []string{
		namespace(agent), account(agent + "/fleet-agent"), deployment(agent + "/fleet-agent"),
		object("v1", "ConfigMap", agent+"/fleet-agent", fmt.Sprintf(`data: {config: '{"clientID":%q}'}`, kube.Text(cluster, "spec", "clientID"))),
		object("v1", "Secret", agent+"/fleet-agent", "stringData: {clusterNamespace: fleet-default, clusterName: "+name+"}"),
		object("coordination.k8s.io/v1", "Lease", agent+"/fleet-agent"),
		object("networking.k8s.io/v1", "NetworkPolicy", agent+"/default-allow-all", "spec: {podSelector: {}}"),
		clusterRole(agent+"-fleet-agent-role", `[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`),
		binding(agent+"-fleet-agent-role-binding", agent+"-fleet-agent-role", agent+"/fleet-agent"),
	}
	own, request := fleetNamespace(name), "request-"+name
	owned := fmt.Sprintf(", ownerReferences: [{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, name: %s, uid: %s}]", name, cluster.GetUID())
	mine := madeFor("ClusterRegistration", request)
	onHub := []string{
		clusterNamespace(own, name), account(own + "/" + request + mine),
		fleetObject("Bundle", "fleet-default/fleet-agent-"+name+", finalizers: [fleet.cattle.io/bundle-finalizer]"+madeFor("Cluster", name)),
		fleetObject("ClusterRegistrationToken", "fleet-default/import-token-"+name+owned),
		fleetObject("ClusterRegistration", "fleet-default/"+request+owned),
		binding("fleet-default/"+request+mine, "view", own+"/"+request), binding(request+"-content"+mine, "view", own+"/"+request),
		object("v1", "Secret", "cattle-fleet-clusters-system/c-"+name+mine), binding("cattle-fleet-clusters-system/"+request+"-creds"+mine, "view", "someone"),
	}
	if cluster.GetLabels()["shop"] != "" {
		onHub = append(onHub, fleetObject("BundleDeployment", own+"/shop, finalizers: [fleet.cattle.io/bundle-deployment-finalizer]"))
		onMember = slices.Concat(onMember, fleetRelease(agent, "shop", false, func(name string) string { return deployment(name) }, "default/web"), fleetRelease(agent, "data", true, configMap, "default/precious"))
		f.agents[name] = agent
	}
	self := "Cluster fleet-default/" + name
	return cmp.Or(f.cluster.Patch(ctx, self, `{"metadata":{"finalizers":["fleet.cattle.io/cluster-finalizer"]}}`),
		member.Apply(ctx, joinAll(onMember...)), f.cluster.Apply(ctx, joinAll(onHub...)), f.issue(ctx, "import-token-"+name),
		f.cluster.Patch(ctx, "ClusterRegistration fleet-default/"+request, fmt.Sprintf(`{"status":{"clusterName":%q}}`, name), "status"),
		f.cluster.Patch(ctx, self, fmt.Sprintf(`{"status":{"namespace":%q,"agent":{"lastSeen":"2026-01-01T00:00:00Z"}}}`, own), "status"))
}

// heldBy connects to a member with what a Secret of the hub holds.
func (s *scene) heldBy(ctx context.Context, name string) (*testcluster.Cluster, error) {
	body, err := s.cluster.Get(ctx, name)
	if body == nil {
		return nil, cmp.Or(err, errors.New(name+" is missing"))
	}
	held := kube.As[corev1.Secret](body).Data
	if held["value"] != nil {
		config, err := clientcmd.RESTConfigFromKubeConfig(held["value"])
		if err != nil {
			return nil, err
		}
		return testcluster.Connect(config)
	}
	var argo struct {
		BearerToken     string
		TLSClientConfig struct{ CAData []byte }
	}
	if err := json.Unmarshal(held["config"], &argo); err != nil {
		return nil, err
	}
	return testcluster.Connect(&rest.Config{Host: string(held["server"]), BearerToken: argo.BearerToken, TLSClientConfig: rest.TLSClientConfig{CAData: argo.TLSClientConfig.CAData}})
}

// fleetRelease returns one object, and the Helm release by which an agent has installed it.
func fleetRelease(agent, bundle string, keep bool, write func(string) string, name string) []string {
	manifest, _ := json.Marshal(write(name))
	var zipped bytes.Buffer
	compressor := gzip.NewWriter(&zipped)
	fmt.Fprintf(compressor, `{"manifest":%s,"chart":{"metadata":{"annotations":{"fleet.cattle.io/agent-namespace":%q,"fleet.cattle.io/bundle-id":%q,"fleet.cattle.io/keep-resources":"%t"}}}}`,
		manifest, agent, bundle, keep)
	_ = compressor.Close()
	return []string{
		write(name + ", annotations: {meta.helm.sh/release-name: " + bundle + ", meta.helm.sh/release-namespace: default}"),
		object("v1", "Secret", fmt.Sprintf(`default/sh.helm.release.v1.%[1]s.v1, labels: {owner: helm, name: %[1]s, status: deployed, version: "1"}`, bundle),
			"type: helm.sh/release.v1", "stringData: {release: "+base64.StdEncoding.EncodeToString(zipped.Bytes())+"}"),
	}
}
