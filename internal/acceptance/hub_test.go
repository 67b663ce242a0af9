package acceptance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// hubScene is a hub, and a member on a control plane of its own. Terraform reaches each through a proxy.
type hubScene struct {
	*scene
	member                *scene
	hubProxy, memberProxy *testcluster.Proxy
	// kubeconfig is the path of Terraform's credential for the member.
	kubeconfig string

	hub   string
	fleet *fleetSimulator
	git   *repository
}

func newHub(t *testing.T, hub string) *hubScene {
	t.Helper()
	needsLocalCluster(t)
	if hub != "flux" {
		data(t, hub)
	}
	h := &hubScene{scene: newScene(t), hub: hub}
	h.member = h.another()
	h.member.cluster = pool.Lease(t)
	h.hubProxy, h.memberProxy = h.throughProxy(), h.member.throughProxy()
	h.kubeconfig = filepath.Join(t.TempDir(), "member")
	h.must(testcluster.WriteKubeconfig(h.kubeconfig, h.memberProxy.Config))
	switch hub {
	case "fleet":
		h.fleet = h.simulateFleet(h.member.cluster)
	case "argocd":
		h.simulateArgoHub()
	default:
		h.git = h.serveGit()
		h.git.commit("shop", deployment("default/web"), configMap("default/precious, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"))
		h.stranger(append([]string{namespace("flux-system")}, h.fluxManifests("")...)...)
		h.runFlux("flux-system")
		h.stranger(object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/shop", fmt.Sprintf("spec: {url: %q, ref: {branch: main}, interval: 1m}", h.git.url)))
		h.awaitField("GitRepository flux-system/shop", "status.observedGeneration", "1")
		h.awaitField("Deployment flux-system/kustomize-controller", "status.readyReplicas", "1")
	}
	h.remember()
	h.member.remember()
	return h
}

func (h *hubScene) registration(name string, arguments ...string) string {
	arguments = append(arguments, fmt.Sprintf("hub = %q\nmember = { config_path = %q }\nmember_url = %q\nmember_ca = %q",
		h.hub, h.kubeconfig, h.member.cluster.Config.Host, h.member.cluster.Config.CAData), `timeouts = { create = "2m", update = "1m", delete = "2m" }`)
	if h.hub == "fleet" {
		arguments = append(arguments, `hub_url = "https://hub.invalid"`)
	}
	return block("cluster_registration", name, arguments...)
}

// register registers edge, and waits for the delivery.
func (h *hubScene) register(mode string) {
	h.Helper()
	h.apply(h.registration("edge", `labels = { shop = "yes" }`, fmt.Sprintf(`prune = { mode = %q, finalizer_grace = "1s" }`, mode)))
	if h.hub == "flux" {
		h.stranger(remoteKustomization("flux-system/shop"))
	}
	h.awaitDelivery()
}

// awaitDelivery waits until the hub has delivered to edge the Deployment default/web, and the
// ConfigMap default/precious, which opts out of pruning.
func (h *hubScene) awaitDelivery() {
	h.Helper()
	switch h.hub {
	case "flux":
		h.eventually(func() error {
			return unless(h.field("Kustomization flux-system/shop", "status.inventory.entries.1") != "", "no inventory")
		})
	case "argocd":
		h.awaitField("Application argocd/shop-edge", "status.resources.0.name", "web")
	}
	h.member.awaitField("Deployment default/web", "status.readyReplicas", "1")
}

func remoteKustomization(name string) string {
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name,
		"spec: {path: ./shop, prune: true, interval: 1m, kubeConfig: {secretRef: {name: edge-kubeconfig}}, sourceRef: {kind: GitRepository, name: shop}}")
}

var shopWorkloads = []string{"+ ConfigMap default/precious", "+ Deployment default/web", "+ ReplicaSet default/web-*", "+ Pod default/web-*"}

// reset undoes, by force, what a scenario has rightly left.
func (h *hubScene) reset() {
	h.must(errors.Join(h.cluster.Restore(h.Context(), h.before), h.member.cluster.Restore(h.Context(), h.member.before)))
}

// simulateArgoHub simulates an ApplicationSet whose clusters generator selects the label shop, and the
// application controller. That syncs with the token that the hub holds, and prunes for its finalizer.
func (h *hubScene) simulateArgoHub() {
	crd, err := os.ReadFile(data(h.T, "argocd/application-crd.yaml"))
	h.must(err)
	h.stranger(string(crd), lightApplicationSetCRD, namespace("argocd"), object("argoproj.io/v1alpha1", "ApplicationSet", "argocd/shop", "spec: {generators: [{clusters: {}}]}"))
	const self = "Application argocd/shop-edge"
	generated := fmt.Sprintf("argocd/shop-edge, finalizers: [%s], ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: shop, uid: %s}]",
		argoFinalizer, h.get("ApplicationSet argocd/shop").GetUID())
	h.control(func(ctx context.Context) {
		secret, err := h.cluster.Get(ctx, "Secret argocd/cluster-edge")
		application, _ := h.cluster.Get(ctx, self)
		known := secret != nil && secret.GetLabels()["argocd.argoproj.io/secret-type"] == "cluster"
		switch selected := known && secret.GetLabels()["shop"] != ""; {
		case err != nil:
		case application != nil && application.GetDeletionTimestamp() != nil:
			if member, err := h.heldBy(ctx, "Secret argocd/cluster-edge"); err == nil && known {
				_ = member.Delete(ctx, "Deployment default/web")
			}
			_ = h.cluster.Patch(ctx, self, `{"metadata":{"finalizers":null}}`)
		case !selected:
			_ = h.cluster.Delete(ctx, self)
		case application == nil || len(application.GetFinalizers()) == 0:
			_ = h.cluster.Apply(ctx, object("argoproj.io/v1alpha1", "Application", generated,
				fmt.Sprintf("spec: {project: default, syncPolicy: {automated: {}}, destination: {server: %q}}", kube.As[corev1.Secret](secret).Data["server"])))
		case application.Object["status"] == nil:
			member, err := h.heldBy(ctx, "Secret argocd/cluster-edge")
			if err == nil && member.Apply(ctx, joinAll(deployment(`default/web, annotations: {argocd.argoproj.io/tracking-id: "shop-edge:apps/Deployment:default/web"}`),
				configMap(`default/precious, annotations: {argocd.argoproj.io/tracking-id: "shop-edge:/ConfigMap:default/precious", argocd.argoproj.io/sync-options: Delete=false}`))) == nil {
				_ = h.cluster.Patch(ctx, self, `{"status":{"resources":[{"group":"apps","kind":"Deployment","namespace":"default","name":"web"},{"kind":"ConfigMap","namespace":"default","name":"precious"}]}}`)
			}
		}
	})
}
