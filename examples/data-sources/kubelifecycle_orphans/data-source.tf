data "kubelifecycle_orphans" "all" {}

check "nothing_is_left_over" {
  assert {
    condition     = length(data.kubelifecycle_orphans.all.orphans) == 0
    error_message = join("\n", [for o in data.kubelifecycle_orphans.all.orphans : "${o.kind} ${o.name}: ${o.reason}"])
  }
}
