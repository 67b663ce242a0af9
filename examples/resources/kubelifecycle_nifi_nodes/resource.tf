resource "kubelifecycle_nifi_nodes" "workers" {
  name         = "workers"
  nifi_cluster = "nifi"
  namespace    = "nifi"

  nodes = {
    "2" = { node_config_group = "default_group" }
    "3" = { node_config_group = "default_group" }
  }

  timeouts = { update = "1h", delete = "1h" } # offloading takes as long as the queues are deep
}
