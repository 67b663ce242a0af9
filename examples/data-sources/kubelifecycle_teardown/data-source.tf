data "kubelifecycle_teardown" "acme" {
  id         = "tenant/acme"
  depends_on = [kubelifecycle_tenant.acme]
}

output "claims_at_stake" {
  value = [
    for object in data.kubelifecycle_teardown.acme.deletes :
    "${object.namespace}/${object.name}" if object.kind == "PersistentVolumeClaim"
  ]
}
