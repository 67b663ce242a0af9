# Removes the namespaces that Fleet has left for clusters that no longer exist.
# Apply it, read `terraform plan -destroy`, then destroy it.
data "kubelifecycle_orphans" "all" {}

resource "kubelifecycle_sweep" "fleet_leftovers" {
  name = "fleet-leftovers"
  select = [
    for orphan in data.kubelifecycle_orphans.all.orphans : { kind = orphan.kind, name = orphan.name }
    if orphan.kind == "Namespace" && startswith(orphan.reason, "was made by Fleet")
  ]

  # Such a namespace may still hold BundleDeployments, which no controller is left to finalize.
  prune = { mode = "cascade", remove_finalizers = ["fleet.cattle.io/*"] }
}
