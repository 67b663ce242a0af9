package acceptance

import (
	"strings"
	"testing"
)

const velaAddon = `enabling addon by local dir: ./addon
apiVersion: core.oam.dev/v1beta1
kind: Application
metadata: {name: addon-demo, namespace: vela-system}
spec:
  components:
    - {name: demo-namespace, type: raw, properties: {apiVersion: v1, kind: Namespace, metadata: {name: demo}}}
    - name: demo-resources
      type: k8s-objects
      properties:
        objects:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
          - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: forever}}
  policies:
    - {name: deploy, type: topology, properties: {namespace: demo, clusterLabelSelector: {}}}
    - {name: keep, type: garbage-collect, properties: {rules: [{selector: {resourceTypes: [ClusterRole]}, strategy: never}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: addon-uischema-demo, namespace: vela-system}}
`

func TestAVelaAddonIsUnwrappedWithoutKubeVela(t *testing.T) {
	s := newScene(t)
	s.write(extension("demo", manifests(strings.Replace(velaAddon, "  policies:", `    - {name: controller, type: webservice, properties: {image: x}}
    - {name: scaled, type: raw, traits: [{type: scaler}]}
  policies:`, 1))))
	s.refused("apply").has("Error: Application addon-demo needs KubeVela", "component controller is of type webservice", "component scaled has trait scaler")
	s.apply(extension("demo", manifests(velaAddon)))
	s.get("ConfigMap demo/settings")
	s.get("ConfigMap vela-system/addon-uischema-demo")
	s.plansNothing()
	s.run("destroy")
	s.differs("+ ClusterRole forever")
}

// The test plays KubeVela's part, with a stand-in for its CRD.
func TestAVelaAddonIsAppliedAndAwaitedWithKubeVela(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("vela-system"), strings.NewReplacer("example.com", "core.oam.dev", "Widget", "Application", "widgets", "applications",
		"name: v1,", "name: v1beta1, subresources: {status: {}},").Replace(widgetCRD), object("core.oam.dev/v1beta1", "Application", "default/other"))
	s.remember()
	s.write(extension("demo", `timeouts = { create = "8s" }`, `deletion_protection = true`, manifests(velaAddon)))
	s.fails("apply").has("Application vela-system/addon-demo KubeVela reports nothing")
	s.patch("Application vela-system/addon-demo", `{"status":{"status":"running"}}`, "status")
	s.apply(extension("demo", manifests(velaAddon)))
	s.gone("Namespace demo")
	s.destroysAll()
}
