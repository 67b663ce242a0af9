terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}
provider "kubelifecycle" {

}
resource "kubelifecycle_nifi_nodes" "flow" {
name = "flow"
nifi_cluster = "flow"
namespace = "default"
nodes = {3 = { node_config_group = "workers" }, }
}
