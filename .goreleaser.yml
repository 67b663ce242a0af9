# File names are those that the Terraform and OpenTofu registries look for.
version: 2
project_name: terraform-provider-kubelifecycle

builds:
  - env: [CGO_ENABLED=0]
    mod_timestamp: "{{ .CommitTimestamp }}"
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    binary: "{{ .ProjectName }}_v{{ .Version }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, freebsd_amd64]

archives:
  - formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

checksum:
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  algorithm: sha256
  extra_files: &manifest
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - artifacts: checksum
    args: [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]

release:
  extra_files: *manifest

changelog:
  use: git
