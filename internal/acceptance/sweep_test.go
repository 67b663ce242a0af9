package acceptance

import (
	"fmt"
	"testing"
	"time"
)

func sweep(name, selectors string) string {
	return block("sweep", name, "select = ["+selectors+"]")
}

func TestASweepDeletesItsMatchesInOrderAndNothingElse(t *testing.T) {
	s := newScene(t)
	balancer := func(name string) string {
		return object("v1", "Service", name, "spec: {type: LoadBalancer, ports: [{port: 443}]}")
	}
	s.stranger(service("default/internal"), standIn("kustomize.toolkit.fluxcd.io", "Kustomization"))
	owner := s.another()
	owner.apply(extension("owner", "wait = false", manifests(balancer("default/owned"))))
	s.remember()
	proxy := s.throughProxy()
	s.write(sweep("bad", `{ namespace = "*" }`))
	s.fails("plan").has("select[0].kind: must name one kind")
	s.write(sweep("bad", `{ kind = "svc" }`))
	s.fails("plan").has(`select[0].namespace: Service is namespaced: name a namespace, or "*" for all`)

	doomed := []string{claim("default/data"), balancer("default/public" + hold),
		balancer("default/synced, labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: default}"),
		object("networking.k8s.io/v1", "Ingress", "default/web", "spec: {defaultBackend: {service: {name: internal, port: {number: 443}}}}")}
	for i := range 45 {
		doomed = append(doomed, configMap(fmt.Sprintf("default/many-%02d", i)))
	}
	s.stranger(append(doomed, object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "default/apps", "status: {inventory: {entries: [{id: default_synced__Service}]}}"))...)
	s.awaitField("PersistentVolumeClaim default/data", "status.phase", "Bound")
	survived := s.survive("Ingress default/web", "Service default/public", "PersistentVolumeClaim default/data")
	const address = `resource "kubelifecycle_sweep" "this" {` + "\nname = %q\nselect = [%s]\n}"
	s.apply(fmt.Sprintf(address, "first", `{ kind = "Ingress", namespace = "*" }`))
	s.apply(fmt.Sprintf(address, "second", `{ kind = "ConfigMap", namespace = "default", name = "many-*" }, { kind = "pvc", namespace = "*" },
{ kind = "Service", namespace = "*", fields = { "spec.type" = "LoadBalancer" } }, { kind = "Ingress", namespace = "*" }`)).has("0 added, 1 changed, 0 destroyed")
	survived()
	s.loseState()
	s.run("import", "kubelifecycle_sweep.this", "sweep/second")
	s.plansNothing()

	s.refused("destroy").has("Service default/synced Kustomization default/apps would create it again", "ConfigMap default/many-44 matches select[0]",
		"Service default/owned belongs to extension/owner")
	s.remove("Kustomization default/apps")
	proxy.Requests()
	// Its controller lets go of the load balancer only a while after the Service has stopped matching.
	destroy := s.start("destroy")
	s.eventually(func() error {
		return unless(s.field("Service default/public", "metadata.deletionTimestamp") != "", "the Service is not deleted")
	})
	s.patch("Service default/public", `{"spec":{"type":"NodePort"}}`)
	time.Sleep(time.Second)
	s.get("Ingress default/web")
	s.patch("Service default/public", `{"metadata":{"finalizers":null}}`)
	destroy.wait(true)
	s.differs()
	s.deletedInOrder(proxy.Requests(), "/configmaps/many-44", "/persistentvolumeclaims/data", "/services/public", "/ingresses/web")
}

func TestTheExampleSweepsANamespaceThatIsAnOrphan(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace(fleetNamespace("lookalike")))
	s.remember()
	s.stranger(clusterNamespace(fleetNamespace("gone"), "gone"), binding("content", "view", fleetNamespace("gone")+"/request"))
	s.apply(s.example("sweep-orphans/main.tf"))
	s.destroysAll().has("Namespace " + fleetNamespace("gone") + " matches select[0]")
}
