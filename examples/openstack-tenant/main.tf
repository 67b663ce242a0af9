variable "alices_password" {
  type      = string
  ephemeral = true
}

provider "kubelifecycle" {
  config_path = "~/.kube/config"
  openstack   = { cloud = "production" }
}

resource "kubelifecycle_tenant" "acme" {
  name = "acme"

  openstack = {
    users = {
      alice = { roles = ["member"], password_wo = var.alices_password, password_wo_version = 1 }
    }
    network = { cidr = "10.244.0.0/16" }
  }
}
