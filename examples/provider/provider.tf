terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}

provider "kubelifecycle" {
  config_path = "~/.kube/config"
  owner       = "platform-prod"
}
