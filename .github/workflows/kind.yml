name: Acceptance on kind

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 200
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [v1.32.8, v1.33.4, v1.34.0]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
      - uses: actions/cache@v4
        with:
          path: ~/.cache/kubelifecycle-test
          key: programs-${{ hashFiles('tools/*/go.mod', 'internal/testcluster/programs/programs.go') }}
      - run: make test CLUSTER=kind
        env:
          KIND_IMAGE: kindest/node:${{ matrix.kubernetes }}
