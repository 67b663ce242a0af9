terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}

provider "kubelifecycle" {} # KUBE_CONFIG_PATH names the cluster

resource "kubelifecycle_tenant" "acme" {
  name             = "acme"
  service_accounts = ["deployer"]
  members          = [{ kind = "Group", name = "acme-devs", role = "admin" }]
  quota            = { pods = "20" }
}
