resource "kubelifecycle_cluster_registration" "edge" {
  name    = "edge-1"
  hub     = "fleet"
  labels  = { region = "eu" }
  hub_url = "https://hub.example.com:6443"
  hub_ca  = var.hub_ca
  member  = { config_path = "edge.kubeconfig" }
}

variable "hub_ca" {
  type = string
}
