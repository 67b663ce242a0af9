name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
      - run: .ci/run
