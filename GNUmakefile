# CLUSTER is local (the default on Linux) or kind. CLI=tofu runs the whole suite with OpenTofu.
export CLUSTER CLI
export CGO_ENABLED = 0

# Each acceptance test has a cluster to itself, and mostly waits.
PARALLEL ?= $(if $(filter kind,$(CLUSTER))$(filter-out Linux,$(shell uname)),1,6)
program = $$(go run ./internal/cmd/program $(1))

.PHONY: build demo test test-unit bench lint docs docs-check

build:
	go build .

demo:
	go run ./internal/cmd/demo

# RUN picks tests, as in: make test RUN=Drift
test:
	go test -count=1 -timeout=$(if $(filter 1,$(PARALLEL)),3h,40m) -parallel=$(PARALLEL) -run='$(RUN)' ./...

test-unit:
	go test -short ./...

bench:
	go run ./internal/cmd/bench

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	$(call program,golangci-lint) run
	$(call program,terraform) fmt -check -diff -recursive examples

DOCS ?= docs
docs:
	PATH="$$(dirname $(call program,terraform)):$$PATH" CHECKPOINT_DISABLE=1 go -C tools/docs tool tfplugindocs generate \
		--provider-dir "$(CURDIR)" --provider-name kubelifecycle --rendered-website-dir $(DOCS)

docs-check:
	$(MAKE) docs DOCS=dist/docs
	diff -ru docs dist/docs || { echo "docs/ is not current: run make docs"; exit 1; }
