resource "kubelifecycle_tenant" "shop" {
  name  = "shop"
  adopt = true
  prune = { adopted = "delete" } # as the old resource's destroy did
}

resource "kubelifecycle_extension" "app" {
  name             = "app"
  namespace        = kubelifecycle_tenant.shop.name
  create_namespace = false
  helm             = { chart = "./chart" }
  adopt            = true
  prune            = { adopted = "delete" }
}
