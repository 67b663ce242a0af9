package acceptance

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// subjects has a trial for every resource. Each has an object that its update changes, and one that it prunes.
var subjects = map[string]func(*testing.T) *trial{
	"tenant": tenantTrial, "extension": extensionTrial, "instance": instanceTrial, "gitops_install": gitopsTrial,
	"argocd":     func(t *testing.T) *trial { return registrationTrial(t, "argocd") },
	"fleet":      func(t *testing.T) *trial { return registrationTrial(t, "fleet") },
	"nifi_nodes": nifiTrial, "sweep": sweepTrial, "openstack": openStackTrial,
}

func plainTrial(t *testing.T, resourceType string, strangers ...string) *trial {
	needsLocalCluster(t)
	s := newScene(t)
	s.stranger(append(strangers, configMap("default/bystander"))...)
	s.remember()
	return newTrial(s, resourceType, s.throughProxy())
}

func tenantTrial(t *testing.T) *trial {
	tr := plainTrial(t, "tenant", binding("shared", "view", "someone"))
	const common = `"name":"acme","namespaces":["acme"],"members":[{"kind":"Group","name":"devs","role":"view","scope":"cluster"}]`
	tr.configs = [2]string{`{` + common + `,"quota":{"pods":"9"}}`, `{` + common + `,"labels":{"tier":"gold"},"service_accounts":["deployer"]}`}
	tr.use = func() {
		tr.stranger(configMap("acme/loose"), binding("leak", "view", "acme/deployer"), binding("shared", "view", "someone", "acme/deployer"), webhook("hook", "Ignore", "acme/hook"))
	}
	tr.victim = "/clusterrolebindings/tenant:acme:view:devs:"
	return tr
}

func extensionTrial(t *testing.T) *trial {
	tr := plainTrial(t, "extension")
	config := func(documents ...string) string {
		return fmt.Sprintf(`{"name":"addon","manifests":[%s]}`, jsonText(append(documents, widgetCRD, widget("default/own"), configMap("default/settings"), deployment("default/operator"))...))
	}
	// A binding's role cannot change, so the update deletes that and creates it again.
	tr.configs = [2]string{config(configMap("default/old"), binding("operator", "view", "someone")), config(configMap("default/new"), binding("operator", "edit", "someone"))}
	tr.victim = "/configmaps/settings"
	return tr
}

// instanceTrial has only namespaced objects, so its survey never looks at the CRDs.
func instanceTrial(t *testing.T) *trial {
	tr := plainTrial(t, "extension", widgetCRD, widget("default/bystander"))
	config := func(name string) string {
		return fmt.Sprintf(`{"name":"instance","manifests":[%s]}`, jsonText(widget("default/own"), widget("default/"+name)))
	}
	tr.configs, tr.victim = [2]string{config("old"), config("new")}, "/widgets/own"
	return tr
}

// gitopsTrial's controller is dead, so its inventory and finalizer are planted.
func gitopsTrial(t *testing.T) *trial {
	tr := plainTrial(t, "gitops_install")
	config := func(sync string) string {
		return fmt.Sprintf(`{"name":"flux","engine":"flux","namespace":"default","wait":false,%s,"manifests":[%s],"syncs":{"apps":{"url":"https://git.invalid/apps"},%q:{"url":"https://git.invalid/more"}}}`,
			pruneJSON("mode", "cascade"), jsonText(standIn("kustomize.toolkit.fluxcd.io", "Kustomization"),
				strings.ReplaceAll(standIn("source.toolkit.fluxcd.io", "GitRepository"), "gitrepositorys", "gitrepositories"), deployment("flux-system/controller")), sync)
	}
	tr.configs = [2]string{config("old"), config("new")}
	tr.use = func() {
		const delivered = ", labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: default}"
		tr.stranger(configMap("default/workload"+delivered), configMap("default/precious"+delivered+", annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"))
		tr.patch("Kustomization default/apps", `{"metadata":{"finalizers":["finalizers.fluxcd.io"]},
"status":{"inventory":{"entries":[{"id":"default_workload__ConfigMap"},{"id":"default_precious__ConfigMap"}]}}}`)
	}
	tr.left = []string{"+ ConfigMap default/precious"}
	return tr
}

func registrationTrial(t *testing.T, hub string) *trial {
	h := newHub(t, hub)
	tr := newTrial(h.scene, "cluster_registration", h.hubProxy)
	tr.scenes, tr.proxies = append(tr.scenes, h.member), append(tr.proxies, h.memberProxy)
	for i, tier := range []string{"silver", "gold"} {
		tr.configs[i] = fmt.Sprintf(`{"name":"edge","hub":%q,"labels":{"shop":"yes","tier":%q},"member":{"config_path":%q},"member_url":%q,"member_ca":%q,%s}`,
			hub, tier, h.kubeconfig, h.member.cluster.Config.Host, h.member.cluster.Config.CAData, pruneJSON("mode", "cascade"))
	}
	tr.victim, tr.awaitSimulators = "/serviceaccounts/kubelifecycle-", h.awaitDelivery
	return tr
}

func nifiTrial(t *testing.T) *trial {
	n := newNifi(t)
	n.add("flow", true)
	n.awaitAt("flow", "1", "UpscaleSucceeded/")
	n.remember()
	tr := newTrial(n.scene, "nifi_nodes", n.throughProxy())
	for i, id := range []string{"2", "3"} {
		tr.configs[i] = fmt.Sprintf(`{"name":"with-%[1]s","nifi_cluster":"flow","namespace":"default","nodes":{%[1]q:{"node_config_group":"workers"}}}`, id)
	}
	tr.beside = func() []string {
		c := kube.As[nifiCluster](n.get("NifiCluster default/flow"))
		n.mutex.Lock()
		defer n.mutex.Unlock()
		return []string{fmt.Sprint(c.Spec.Nodes, slices.Sorted(maps.Keys(c.Status.Nodes)), slices.Sorted(maps.Keys(c.Annotations)), n.lost)}
	}
	return tr
}

func sweepTrial(t *testing.T) *trial {
	tr := plainTrial(t, "sweep")
	selectorType, swept := dynamicTexts("kind", "ConfigMap", "namespace", "*", "name", "swept*")
	_, claims := dynamicTexts("kind", "pvc", "namespace", "default", "name", "*")
	tr.configs = [2]string{
		fmt.Sprintf(`{"name":"first","select":{"type":["list",%s],"value":[%s]}}`, selectorType, swept),
		fmt.Sprintf(`{"name":"second","select":{"type":["list",%s],"value":[%s,%s]}}`, selectorType, claims, swept),
	}
	tr.use = func() {
		tr.stranger(configMap("default/swept"), claim("default/data"))
		tr.awaitField("PersistentVolumeClaim default/data", "status.phase", "Bound")
	}
	return tr
}

// openStackTrial keeps its namespace out of the way: it adopts one, which it only releases.
func openStackTrial(t *testing.T) *trial {
	paths := testClouds(t)
	tr := plainTrial(t, "tenant", namespace("acme"))
	c := tr.withCloud(paths[int(cloudTurn.Add(1))%len(paths)])
	proxy, respell := testcluster.NewCloudProxy(c.auth.IdentityEndpoint, c.neutron.Endpoint)
	t.Cleanup(proxy.Close)
	text, err := os.ReadFile(c.path)
	c.must(err)
	c.files(map[string]string{"clouds.yaml": respell(string(text))})
	tr.proxies = append(tr.proxies, proxy)
	tr.direct.provider = strings.Replace(tr.direct.provider, "{", fmt.Sprintf(`{"openstack":{"cloud":"test","clouds_file":%q},`, filepath.Join(c.workspace.Dir, "clouds.yaml")), 1)
	name := "trial-" + c.unique
	for i, role := range []string{"reader", "member"} {
		tr.configs[i] = fmt.Sprintf(`{"name":%[1]q,"namespaces":["acme"],"adopt":true,"openstack":{"users":{%[1]q:{"roles":[%[2]q]}},"network":{"cidr":"10.0.0.0/24"}}}`, name, role)
	}
	before := c.inventory(name)
	tr.beside = func() (lines []string) {
		for _, line := range c.inventory(name) {
			if fields := strings.SplitN(line, " ", 3); !slices.Contains(before, line) {
				lines = append(lines, fields[0]+" "+fields[1])
			}
		}
		return lines
	}
	return tr
}

var cloudTurn atomic.Int64
