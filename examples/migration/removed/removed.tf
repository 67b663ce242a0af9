removed {
  from = kubernetes_namespace_v1.shop
  lifecycle {
    destroy = false
  }
}

removed {
  from = helm_release.app
  lifecycle {
    destroy = false
  }
}
