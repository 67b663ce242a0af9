resource "kubelifecycle_extension" "certs" {
  name      = "cert-manager"
  namespace = "cert-manager"

  helm = {
    chart      = "cert-manager"
    repository = "https://charts.jetstack.io"
    version    = "v1.19.0"
    values     = [yamlencode({ crds = { enabled = true } })]
  }
}

resource "kubelifecycle_extension" "issuer" {
  name     = "issuer"
  requires = [kubelifecycle_extension.certs.name]

  manifests = [yamlencode({
    apiVersion = "cert-manager.io/v1"
    kind       = "ClusterIssuer"
    metadata   = { name = "self-signed" }
    spec       = { selfSigned = {} }
  })]
}
