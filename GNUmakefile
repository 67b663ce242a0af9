# CLUSTER is local (the default on Linux) or kind. CLI=tofu runs the whole suite with OpenTofu.
export CLUSTER CLI
export CGO_ENABLED = 0

# Each acceptance test has a cluster to itself, and mostly waits.
PARALLEL ?= $(if $(filter kind,$(CLUSTER))$(filter-out Linux,$(shell uname)),1,6)
program = $$(go run ./internal/cmd/program $(1))

.PHONY: build install release demo test test-unit faults bench fixtures lint vulncheck docs docs-check

build:
	go build .

# Between tags, each commit gets a version of its own: a lock file remembers each version's checksum.
VERSION ?= $(shell git describe --tags --exact-match --match 'v*' 2>/dev/null | cut -c2- | grep . || echo 0.0.$$(git rev-list --count HEAD 2>/dev/null || echo 1))
# Terraform and OpenTofu both look here before they ask their registry.
PLUGINS ?= $(HOME)/.terraform.d/plugins
installed = $(PLUGINS)/$(1)/kubelifecycle/kubelifecycle/$(VERSION)/$(shell go env GOOS)_$(shell go env GOARCH)
binary = terraform-provider-kubelifecycle_v$(VERSION)$(shell go env GOEXE)

install:
	go build -ldflags='-s -w -X main.version=$(VERSION)' -o "$(call installed,registry.terraform.io)/$(binary)" .
	mkdir -p "$(call installed,registry.opentofu.org)"
	cp "$(call installed,registry.terraform.io)/$(binary)" "$(call installed,registry.opentofu.org)/"

# It publishes the tag that is checked out. See docs/guides/releasing.md.
release:
	releaser=$(call program,goreleaser) && GOFLAGS=-trimpath "$$releaser" release --clean --timeout=80m

demo:
	go run ./internal/cmd/demo

# RUN picks tests, as in: make test RUN=Drift
test:
	go test -count=1 -timeout=$(if $(filter 1,$(PARALLEL)),3h,40m) -parallel=$(PARALLEL) -run='$(RUN)' ./...

test-unit:
	go test -short ./...

faults:
	KUBELIFECYCLE_TEST_FAULTS=all go test -count=1 -timeout=3h -parallel=$(PARALLEL) -v -run='TestEveryFault/$(RUN)' ./internal/acceptance

# PARTS picks tables, as in: make bench PARTS='peers floors'
bench:
	go run ./internal/cmd/bench $(PARTS)

# It saves the state and records that this version writes, for all later ones to open.
fixtures:
	KUBELIFECYCLE_TEST_SAVE_AS='$(VERSION)' go test -count=1 -run=TestSaveFixtures ./internal/acceptance

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	$(call program,golangci-lint) run
	$(call program,terraform) fmt -check -diff -recursive examples
	$(call program,actionlint) .github/workflows/*.yml

# It is no part of lint: its verdict changes with the database, not only with the code.
VULNDB ?= https://vuln.go.dev
vulncheck:
	go -C tools/vuln tool govulncheck -C "$(CURDIR)" -db '$(VULNDB)' ./...

DOCS ?= docs
docs:
	PATH="$$(dirname $(call program,terraform)):$$PATH" CHECKPOINT_DISABLE=1 go -C tools/docs tool tfplugindocs generate \
		--provider-dir "$(CURDIR)" --provider-name kubelifecycle --rendered-website-dir $(DOCS)

docs-check:
	$(MAKE) docs DOCS=dist/docs
	diff -ru docs dist/docs || { echo "docs/ is not current: run make docs"; exit 1; }
