terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}
provider "kubelifecycle" {

}
resource "kubelifecycle_tenant" "acme" {
name = "acme"
service_accounts = ["deployer"]
members = [{ kind = "Group", name = "devs", role = "view", scope = "cluster" }]
quota = { pods = 9 }
prune = { keep = [{ kind = "pvc" }], remove_finalizers = ["example.com/*"], finalizer_grace = "1s" }
}

resource "kubelifecycle_extension" "addon" {
name = "addon"
namespace = "addon"
dependents = [{ finalizer = "example.com/*" }]
manifests = ["apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}\nspec:\n  group: example.com\n  scope: Namespaced\n  names: {kind: Widget, plural: widgets}\n  versions:\n    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n\n---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: own, }\n\n\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: operator, }\nspec:\n  selector: {matchLabels: {app: operator}}\n  template:\n    metadata: {labels: {app: operator}}\n    spec: {terminationGracePeriodSeconds: 5, containers: [{name: main, image: \"registry.k8s.io/pause:3.10\"}], volumes: []}\n\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: login, }\nstringData: {password: made-up}\n"]
}

resource "kubelifecycle_gitops_install" "flux" {
name = "flux"
engine = "flux"
wait = false
manifests = ["apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: kustomizations.kustomize.toolkit.fluxcd.io}\nspec:\n  group: kustomize.toolkit.fluxcd.io\n  scope: Namespaced\n  names: {kind: Kustomization, plural: kustomizations}\n  versions:\n    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n\n---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: gitrepositorys.source.toolkit.fluxcd.io}\nspec:\n  group: source.toolkit.fluxcd.io\n  scope: Namespaced\n  names: {kind: GitRepository, plural: gitrepositorys}\n  versions:\n    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {namespace: flux-system, name: controller, }\nspec:\n  selector: {matchLabels: {app: controller}}\n  template:\n    metadata: {labels: {app: controller}}\n    spec: {terminationGracePeriodSeconds: 5, containers: [{name: main, image: \"registry.k8s.io/pause:3.10\"}], volumes: []}\n"]
syncs = { apps = { url = "https://git.invalid/apps" } }
}

resource "kubelifecycle_cluster_registration" "edge" {
name = "edge"
hub = "argocd"
namespace = "default"
member = { config_path = "member.kubeconfig" }
member_url = "https://member.invalid"
}

resource "kubelifecycle_sweep" "balancers" {
name = "balancers"
select = [{ kind = "Service", namespace = "*", fields = { "spec.type" = "LoadBalancer" } }]
}
