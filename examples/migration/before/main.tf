resource "kubernetes_namespace_v1" "shop" {
  metadata {
    name = "shop"
  }
}

resource "helm_release" "app" {
  name      = "app"
  namespace = kubernetes_namespace_v1.shop.metadata[0].name
  chart     = "./chart"
}
