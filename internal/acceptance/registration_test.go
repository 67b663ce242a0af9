package acceptance

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

type registrationScenario struct {
	mode, form              string
	killings, byHand, stale bool
}

func TestARegistrationLeavesNothingOnEitherCluster(t *testing.T) {
	t.Parallel()
	everyMode := []registrationScenario{{mode: "owned"}, {mode: "cascade", killings: true}, {mode: "owned", killings: true}, {mode: "orphan"}}
	for name, scenarios := range map[string][]registrationScenario{
		"flux":   everyMode,
		"argocd": everyMode,
		"fleet":  everyMode,
		"fleet, leaking or down": {
			{mode: "owned", form: fleetLeaking, stale: true}, {mode: "cascade", form: fleetLeaking, byHand: true},
			{mode: "cascade", form: fleetDown}, {mode: "owned", form: fleetDown, byHand: true},
			{mode: "cascade", form: fleetLeaking, killings: true}, {mode: "owned", form: fleetDown, killings: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			hub, _, _ := strings.Cut(name, ",")
			h := newHub(t, hub)
			for _, scenario := range scenarios {
				t.Logf("scenario %+v", scenario)
				scenario.run(h)
				h.reset()
			}
		})
	}
}

// registrationStages are: the hub's rights, disarming, the agent or workloads, the hub's objects, namespaces, the account.
var registrationStages = []*regexp.Regexp{
	regexp.MustCompile(`^DELETE .*/clusterrolebindings/kubelifecycle-`),
	regexp.MustCompile(`^PATCH .*/(kustomizations|applications|secrets)/`),
	regexp.MustCompile(`^DELETE .*/deployments/web$`),
	regexp.MustCompile(`^DELETE .*/(clusters|kustomizations|applications)/`),
	regexp.MustCompile(`^DELETE .*/namespaces/[^/]+$`),
	regexp.MustCompile(`^DELETE .*/secrets/(edge-kubeconfig|cluster-edge)$`),
}

func (c registrationScenario) run(h *hubScene) {
	h.register(c.mode)
	survived := h.member.survive("Deployment default/web", "ConfigMap default/precious")
	hubRunning, memberRunning := h.settledSnapshot(), h.member.settledSnapshot()
	if c.byHand { // with the agent cut off, as the workloads would otherwise go at once
		h.member.patch("Deployment cattle-fleet-system/fleet-agent", `{"spec":{"replicas":0}}`)
		h.eventually(func() error {
			pods, err := h.member.cluster.List(h.Context(), "Pod cattle-fleet-system/")
			return cmp.Or(err, unless(len(pods) == 0, "the agent still runs"))
		})
	}
	if c.form != "" {
		h.fleet.form.Store(c.form)
		defer h.fleet.form.Store(fleetCurrent)
	}
	if c.byHand {
		h.patch("Cluster fleet-default/edge", `{"metadata":{"finalizers":null}}`)
		h.remove("Cluster fleet-default/edge")
	}
	if c.stale {
		h.must(os.Rename(h.kubeconfig, h.kubeconfig+".away"))
		defer func() { h.must(os.Rename(h.kubeconfig+".away", h.kubeconfig)) }()
	}
	if !c.killings {
		if printed := h.run("destroy"); c.mode != "orphan" {
			printed.has("Deployment default/web on member delivered by", "delivered workload")
		}
	} else if kills := h.killAtEachStage(proxies{h.hubProxy, h.memberProxy}, registrationStages...); kills < 3 {
		h.Fatalf("killed only %d times", kills)
	}
	switch c.mode {
	case "cascade":
		h.differs()
		h.member.differs("+ ConfigMap default/precious")
	case "owned":
		survived()
		h.differs()
		h.member.differs(shopWorkloads...)
	default:
		h.onlyLostItsMarks(hubRunning, 1)
		h.member.onlyLostItsMarks(memberRunning, 0)
	}
}

// onlyLostItsMarks checks that all is as in the snapshot, but released, and that only that many records are gone.
func (s *scene) onlyLostItsMarks(running testcluster.Snapshot, records int) {
	s.Helper()
	for name, now := range s.snapshot() {
		s.must(unless(now.UID == running[name].UID && !now.Marked && !now.Terminating, name+" has changed, or is still marked"))
		delete(running, name)
	}
	s.must(unless(len(running) == records, fmt.Sprint("more than the record is gone: ", running)))
}

func TestAMemberThatNeverJoinsFailsTheApply(t *testing.T) {
	h := newHub(t, "fleet")
	h.fleet.form.Store(fleetDown)
	h.write(strings.Replace(h.registration("edge"), `create = "2m"`, `create = "25s"`, 1))
	h.fails("apply").has("Cluster fleet-default/edge", "its agent has not reported to the hub")
	h.destroysAll()
	h.member.differs()
}

func TestTenRegistrationsAtOnce(t *testing.T) {
	h := newHub(t, "fleet")
	// The member is a Fleet hub too, and a stranger's namespace has the very name that Fleet would give it.
	h.member.stranger(namespace("agent-0"), deployment("agent-0/fleet-controller"), configMap("agent-0/fleet-controller"))
	h.member.awaitField("Deployment agent-0/fleet-controller", "status.readyReplicas", "1")
	h.stranger(namespace(fleetNamespace("lookalike")))
	h.remember()
	h.member.remember()
	all := []string{block("cluster_registration", "lookalike", `hub = "fleet"`)}
	for i := range 10 {
		all = append(all, h.registration(fmt.Sprint("edge-", i), fmt.Sprintf(`agent_namespace = "agent-%d"`, i)))
	}
	h.apply(all...)
	h.memberProxy.Requests()
	h.plansNothing()
	h.must(unless(len(h.memberProxy.Requests()) == 0, "a plan dialled the member"))

	// It moves into a namespace that the registration has created.
	h.member.stranger(configMap("agent-1/squatter"))
	h.destroysAll().has("ConfigMap agent-1/squatter on member is not the agent's")
	h.member.differs("+ Namespace agent-1", "+ ConfigMap agent-1/squatter")
}

func TestLostAndStaleMembers(t *testing.T) {
	h := newHub(t, "argocd")
	useCredential := func(config *rest.Config) { h.must(testcluster.WriteKubeconfig(h.kubeconfig, config)) }
	stale := rest.CopyConfig(h.memberProxy.Config)
	stale.BearerToken = "expired"

	h.register("cascade")
	held := string(kube.As[corev1.Secret](h.get("Secret argocd/cluster-edge")).Data["config"])
	for _, token := range []string{h.memberProxy.Config.BearerToken, h.member.cluster.Config.BearerToken} {
		h.must(unless(!strings.Contains(held, token), "the hub holds the user's credential"))
	}
	uid := h.get("Secret argocd/cluster-edge").GetUID()
	config := h.registration("edge", `labels = { shop = "yes", tier = "gold" }`, `prune = { mode = "cascade" }`)
	h.apply(config).lacks("bearerToken")
	h.hasField("Secret argocd/cluster-edge", "metadata.labels.tier", "gold")
	h.hasField("Secret argocd/cluster-edge", "metadata.uid", string(uid))

	useCredential(h.cluster.Config)
	h.refused("destroy").has("The member of cluster_registration/argocd/edge is lost", "a different cluster answers", `"lost_member":"skip"`)

	// The hub's own account then has to delete itself, also when the run dies of that.
	useCredential(stale)
	h.loseState()
	h.run("import", "kubelifecycle_cluster_registration.edge", "cluster_registration/argocd/edge")
	h.plansNothing()
	h.killAfter(h.hubProxy, request(http.MethodDelete, "/secrets/cluster-edge"), "destroy")
	h.destroysAll()
	h.member.differs("+ ConfigMap default/precious")
	h.reset()

	useCredential(h.memberProxy.Config)
	h.apply(block("cluster_registration", "edge", `hub = "argocd"`, fmt.Sprintf("member = { config_path = %q }", h.kubeconfig)))
	h.memberProxy.Close()
	h.plansNothing()
	h.refused("destroy").has("is lost", "unreachable")
	h.apply(block("cluster_registration", "edge", `hub = "argocd"`, fmt.Sprintf("member = { config_path = %q }", h.kubeconfig), `prune = { lost_member = "skip" }`))
	h.destroysAll().has("on member remains, if the lost member still exists", "ClusterRoleBinding kubelifecycle-argocd-edge-")
	h.member.differs("+ ServiceAccount kube-system/kubelifecycle-argocd-edge-*", "+ Secret kube-system/kubelifecycle-*", "+ ClusterRoleBinding kubelifecycle-*")
}

func TestWhatAParentWouldRecreateBlocksARegistration(t *testing.T) {
	h := newHub(t, "argocd")
	h.apply(h.registration("edge"))
	h.stranger(object("argoproj.io/v1alpha1", "ApplicationSet", "argocd/listed", "spec: {generators: [{list: {}}]}"))
	const toEdge = "spec: {project: default, destination: {name: edge}}"
	h.stranger(
		object("argoproj.io/v1alpha1", "Application", fmt.Sprintf("argocd/generated, ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: listed, uid: %s}]",
			h.get("ApplicationSet argocd/listed").GetUID()), toEdge),
		object("argoproj.io/v1alpha1", "Application", `argocd/child, annotations: {argocd.argoproj.io/tracking-id: "root:argoproj.io/Application:argocd/child"}`, toEdge),
		object("argoproj.io/v1alpha1", "Application", "argocd/root", "spec: {project: default, destination: {name: in-cluster}, syncPolicy: {automated: {}}}",
			"status: {resources: [{group: argoproj.io, kind: Application, namespace: argocd, name: child}]}"))
	h.refused("destroy").has("is blocked", "Application argocd/child Application argocd/root would create it again",
		"Application argocd/generated ApplicationSet argocd/listed would create it again")
	h.remove("ApplicationSet argocd/listed")
	h.remove("Application argocd/root")
	h.destroysAll()
	h.member.differs()
}

func TestAnAgentThatRegistersItself(t *testing.T) {
	data(t, "fleet")
	s := newScene(t)
	s.simulateFleet(nil)
	s.remember()
	edge := block("cluster_registration", "edge", `hub = "fleet"`, `hub_url = "https://hub.invalid"`) +
		"output \"result\" {\nvalue = kubelifecycle_cluster_registration.edge.agent_values\nsensitive = true\n}"
	s.apply(edge).lacks("registration-secret")
	var values string
	s.outputs(&values)
	output{t, values}.has("token: registration-secret", "apiServerURL: https://hub.invalid", "clientID: "+s.field("Cluster fleet-default/edge", "spec.clientID"))
	s.apply(strings.Replace(edge, "hub =", "labels = { tier = \"gold\" }\nhub =", 1)).lacks("Changes to Outputs")
	s.hasField("Cluster fleet-default/edge", "metadata.labels.tier", "gold")
	s.remove("ClusterRegistrationToken fleet-default/edge-registration") // as when it expires
	s.apply(edge)
	var later string
	s.outputs(&later)
	s.must(unless(later == values, "the values have changed with the token's expiry"))

	s.stranger(clusterNamespace(fleetNamespace("edge"), "edge"), fleetObject("BundleDeployment", fleetNamespace("edge")+"/shop"))
	s.patch("Cluster fleet-default/edge", `{"status":{"agent":{"lastSeen":"2026-01-01T00:00:00Z"}}}`, "status")
	s.refused("destroy").has("the agent would uninstall it")
	s.setenv(lifecycle.OverridesVariable, `{"cluster_registration/fleet-default/edge":{"lost_member":"skip"}}`)
	s.destroysAll().has("the agent in namespace cattle-fleet-system remains")

	s.write(`resource "kubelifecycle_cluster_registration" "dot" {`, `name = "edge.example"`, `hub = "fleet"`, "}")
	s.fails("plan").has("name must be at most 63 lower-case letters")
	s.write(block("cluster_registration", "edge", `hub = "flux"`))
	s.fails("plan").has(`member: is needed with hub "flux"`)
	s.stranger(standIn("provisioning.cattle.io", "Cluster"),
		object("provisioning.cattle.io/v1", "Cluster", "fleet-default/edge"))
	s.write(block("cluster_registration", "edge", `hub = "fleet"`, "adopt = true"))
	s.fails("plan").has("Cluster fleet-default/edge belongs to Rancher")
}
