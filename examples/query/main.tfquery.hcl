list "kubelifecycle_tenant" "all" {
  provider = kubelifecycle
}
