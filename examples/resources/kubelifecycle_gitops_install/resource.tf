variable "git_token" {
  type      = string
  ephemeral = true
}

resource "kubelifecycle_gitops_install" "this" {
  name    = "flux"
  engine  = "flux"
  version = "2.7.0"

  syncs = {
    apps = {
      url             = "https://git.example.com/platform/fleet"
      branch          = "main"
      path            = "./apps"
      auth_wo         = { username = "git", password = var.git_token }
      auth_wo_version = 1
    }
  }
}
