resource "kubelifecycle_sweep" "before_cluster_goes" {
  name = "cloud-resources"

  select = [
    { kind = "Ingress", namespace = "*" },
    { kind = "Service", namespace = "*", fields = { "spec.type" = "LoadBalancer" } },
  ]
}
