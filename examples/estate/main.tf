# Each resource depends on the one above it, so a destroy runs from the bottom up:
# GitOps, tenants, sweep, node pools, controllers, cluster.

variable "cluster" {
  type = object({ name = string, endpoint = string, ca_certificate = string })
}

# Put your cluster here, such as an aws_eks_cluster with a small node group for the controllers.
resource "terraform_data" "cluster" {
  input = var.cluster
}

provider "kubelifecycle" {
  host                   = terraform_data.cluster.output.endpoint
  cluster_ca_certificate = terraform_data.cluster.output.ca_certificate

  exec = {
    api_version = "client.authentication.k8s.io/v1beta1"
    command     = "aws"
    args        = ["eks", "get-token", "--cluster-name", var.cluster.name]
  }
}

resource "kubelifecycle_extension" "load_balancers" {
  name       = "aws-load-balancer-controller"
  namespace  = "kube-system"
  dependents = [{ finalizer = "*.k8s.aws/*" }]
  depends_on = [terraform_data.cluster]

  helm = {
    chart      = "aws-load-balancer-controller"
    repository = "https://aws.github.io/eks-charts"
    values     = [yamlencode({ clusterName = var.cluster.name })]
  }
}

resource "kubelifecycle_extension" "karpenter" {
  name       = "karpenter"
  namespace  = "kube-system"
  depends_on = [kubelifecycle_extension.load_balancers]

  helm = {
    chart      = "karpenter"
    repository = "oci://public.ecr.aws/karpenter"
    values     = [yamlencode({ settings = { clusterName = var.cluster.name } })]
  }
}

# A NodePool owns its NodeClaims, so this destroy returns only when Karpenter has ended their machines.
resource "kubelifecycle_extension" "node_pools" {
  name      = "node-pools"
  requires  = [kubelifecycle_extension.karpenter.name]
  manifests = [for name in fileset(path.module, "node-pools/*.yaml") : file("${path.module}/${name}")]
  timeouts  = { delete = "30m" }
}

# What is left outside the tenants, and stands for something that costs money.
resource "kubelifecycle_sweep" "cloud_resources" {
  name       = "cloud-resources"
  depends_on = [kubelifecycle_extension.node_pools]

  select = [
    { kind = "Ingress", namespace = "*" },
    { kind = "Service", namespace = "*", fields = { "spec.type" = "LoadBalancer" } },
    { kind = "StatefulSet", namespace = "*" }, # a claim cannot go while a pod mounts it
    { kind = "PersistentVolumeClaim", namespace = "*" },
  ]
}

resource "kubelifecycle_tenant" "teams" {
  for_each   = toset(["checkout", "search"])
  name       = each.key
  members    = [{ kind = "Group", name = each.key, role = "admin" }]
  depends_on = [kubelifecycle_sweep.cloud_resources]
}

# It goes first, or it would put back what the others delete.
resource "kubelifecycle_gitops_install" "flux" {
  name       = "flux"
  engine     = "flux"
  version    = "2.7.0"
  syncs      = { apps = { url = "https://git.example.com/platform/fleet", path = "./apps" } }
  prune      = { mode = "cascade" }
  depends_on = [kubelifecycle_tenant.teams]
}
