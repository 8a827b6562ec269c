# Short names for cargo commands. `make help` lists them.

# The capture of toy_training is for cupti-host.
REPLAYS := $(filter-out toy_training,$(sort $(basename $(notdir $(wildcard captures/*.json)))))
EXAMPLES := $(basename $(notdir $(wildcard examples/*.rs)))
LIBRARIES := trace_injection pc_sampling_continuous
DEMO_REPORT := report cuprof/samples/classifier/2-graph.cuprof --top 4
MDBOOK_VERSION := 0.5.4
export PATH := $(CURDIR)/target/tools/bin:$(PATH)

.PHONY: all demo replay new exercise check test test-all test-exports wheel test-wheel test-aarch64 gpu-test gpu-matrix gpu-bundle captures book cupti help $(EXAMPLES)

all: ## Build the crates, every example, cuprof and cupti-host
	cargo build --lib --bins --examples

demo: cupti ## Run cupti_query, then activity_trace, or with no GPU report on a recording
	cargo run --quiet --example cupti_query
	@echo
	@if cargo run --quiet --example cupti_query -- --json 2>/dev/null | grep -q '"works": true'; then \
	    echo 'cargo run --quiet --example activity_trace'; \
	    cargo run --quiet --example activity_trace; \
	else \
	    echo 'There is no GPU to trace, so this is a recording of PyTorch on an H200:'; \
	    echo 'cargo run --quiet --bin cuprof -- $(DEMO_REPORT)'; \
	    cargo run --quiet --bin cuprof -- $(DEMO_REPORT); \
	fi

$(filter-out $(LIBRARIES),$(EXAMPLES)): cupti
	cargo run --quiet --example $@ -- $(ARGS)

# For a library, ARGS is the program that it is injected into.
$(LIBRARIES): cupti
	cargo build --quiet --example $@
	CUDA_INJECTION64_PATH="$$PWD/target/debug/examples/lib$@.so" \
	    $(or $(ARGS),cargo run --quiet --example case_study)

# These reach the shell as they were typed, whatever is in them.
unexport EXAMPLE DIR GIT REV
replay: export NAME := $(value EXAMPLE)
replay: ## Run EXAMPLE=NAME on its capture from a real GPU; needs no GPU, driver or CUPTI
	@for name in $(REPLAYS); do [ "$$name" != "$$NAME" ] || exit 0; done; \
	    { [ -z "$$NAME" ] || printf 'There is no capture of "%s".\n' "$$NAME"; \
	      echo 'Usage: make replay EXAMPLE=NAME. These examples have a capture:'; \
	      printf '  %s\n' $(REPLAYS); } >&2; exit 2
	@CUPTI_REPLAY="captures/$$NAME.json" cargo run --quiet --example "$$NAME" -- \
	    $$(cat "captures/$$NAME.args" 2>/dev/null) $(ARGS)

new: export NEW_EXAMPLE := $(value EXAMPLE)
new: export NEW_DIR := $(value DIR)
new: export NEW_GIT := $(value GIT)
new: export NEW_REV := $(value REV)
new: ## Copy EXAMPLE=NAME to a crate of its own in DIR=PATH; GIT=URL and REV= pin cupti-safe
	@[ -n "$$NEW_EXAMPLE" ] && [ -n "$$NEW_DIR" ] && { [ -n "$$NEW_GIT" ] || [ -z "$$NEW_REV" ]; } || \
	    { echo 'Usage: make new EXAMPLE=NAME DIR=PATH [GIT=URL [REV=REVISION]]' >&2; exit 2; }
	@cargo build --package xtask
	@cargo xtask new $${NEW_GIT:+"--git=$$NEW_GIT"} $${NEW_REV:+"--rev=$$NEW_REV"} \
	    -- "$$NEW_EXAMPLE" "$$NEW_DIR"

# Some systems have a NAME in the environment, so only one on the command line counts.
unexport NAME
exercise check: export EXERCISE := $(if $(filter command,$(origin NAME)),$(value NAME))
exercise: ## Write the starter of the book's exercise NAME=NAME into answers/
	@cargo build --package xtask
	@cargo xtask exercise -- "$$EXERCISE"

check: ## Check your answer to the exercise NAME=NAME; needs no GPU
	@cargo build --package xtask
	@cargo xtask check -- "$$EXERCISE"

test: cupti ## Run the everyday tests; with no GPU, those that need one are reported as not run
	cargo test --workspace

test-all: cupti ## Run those that `make test` leaves out: valgrind, every CUPTI release, and other crates' builds
	cargo test --workspace -- --ignored
	cargo xtask test-driver-sys

test-exports: ## Have other tools read cuprof's exports; needs Python 3.11, Java 17, Chromium, Firefox, their drivers and LibreOffice
	scripts/test-exports.sh $(ARGS)

# Some systems have an ARCH in the environment, so only one on the command line counts.
wheel: export WHEEL_ARCH := $(if $(filter command,$(origin ARCH)),$(value ARCH))
wheel: ## Build cuprof's wheel for pip into target/wheels, or ARCH=aarch64's; needs micromamba, mamba or conda
	scripts/build-wheel.sh "$$WHEEL_ARCH"

test-wheel: cupti wheel ## Install the wheel, and run cuprof's tests with it under glibc 2.28
	scripts/test-wheel.sh

test-aarch64: ## Build for aarch64, and test the crates and the wheel under QEMU
	scripts/test-aarch64.sh

gpu-test: cupti gpu-bundle ## Run the GPU tests, or those named in ARGS; fails with no GPU
	target/gpu-bundle/run.sh $(ARGS)

gpu-matrix: gpu-bundle ## Run them under every CUPTI, or those in CUPTI="12.6 13.0"
	scripts/with-cuptis.sh '$(CUPTI)' \
	    target/gpu-bundle/run.sh $(ARGS) --junit target/gpu-matrix.xml --matrix

captures: gpu-bundle ## Capture the examples' output and results again, and redraw the book's pictures; needs a GPU
	scripts/with-cuptis.sh '12.6 13.0' target/gpu-bundle/run.sh --capture target/captures.tar --matrix
	cargo xtask import-captures target/captures.tar

gpu-bundle: ## Build target/gpu-bundle, to run the GPU tests where there is no Rust
	cargo xtask bundle

book: ## Build the book into target/book, installing mdbook if need be
	@mdbook --version 2>/dev/null | grep -q 'v$(basename $(MDBOOK_VERSION))\.' || \
	    cargo install mdbook --locked --version $(MDBOOK_VERSION) --root target/tools
	mdbook build book

cupti:
	@./install.sh >/dev/null

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile
	@echo '  make NAME         Run one example, with ARGS="..." if you like:'
	@printf '                      %s\n' $(EXAMPLES)
