resource "kubelifecycle_tenant" "acme" {
  name             = "acme"
  namespaces       = ["acme-dev", "acme-prod"]
  labels           = { team = "acme" }
  service_accounts = ["deployer"]

  members = [
    { kind = "Group", name = "acme-devs", role = "admin" },
    { kind = "ServiceAccount", name = "deployer", role = "edit" },
  ]

  quota             = { "requests.cpu" = "8" }
  default_requests  = { cpu = "100m" }
  pod_security      = "baseline"
  network_isolation = true

  prune = {
    keep = [{ kind = "PersistentVolume", namespace = "acme-prod" }]
  }
}
