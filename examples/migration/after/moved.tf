moved {
  from = kubernetes_namespace_v1.shop
  to   = kubelifecycle_tenant.shop
}

moved {
  from = helm_release.app
  to   = kubelifecycle_extension.app
}
