# Short names for cargo commands. `make help` lists them.

EXAMPLES := $(basename $(notdir $(wildcard examples/*.rs)))
MDBOOK_VERSION := 0.5.4
export PATH := $(CURDIR)/target/tools/bin:$(PATH)

.PHONY: all demo test gpu-test gpu-bundle book cupti help $(EXAMPLES)

all: ## Build the crates and every example
	cargo build --lib --examples

demo: cupti ## Run cupti_query, then activity_trace if there is a GPU
	cargo run --quiet --example cupti_query
	@echo
	@if cargo run --quiet --example cupti_query -- --json 2>/dev/null | grep -q '"works": true'; then \
	    echo 'cargo run --quiet --example activity_trace'; \
	    cargo run --quiet --example activity_trace; \
	else \
	    echo 'activity_trace needs a GPU that can be traced. This is a recorded run:'; \
	    cat book/src/output/cupti-13/activity_trace.txt; \
	fi

$(EXAMPLES): cupti
	cargo run --quiet --example $@ -- $(ARGS)

test: cupti ## Run every test; with no GPU, those that need one are reported as not run
	cargo test --workspace
	cargo xtask test-driver-sys

gpu-test: cupti gpu-bundle ## Run the GPU tests, or those named in ARGS; fails with no GPU
	target/gpu-bundle/run.sh $(ARGS)

gpu-bundle: ## Build target/gpu-bundle, to run the GPU tests where there is no Rust
	cargo xtask bundle

book: ## Build the book into target/book, installing mdbook if need be
	@mdbook --version 2>/dev/null | grep -q 'v$(basename $(MDBOOK_VERSION))\.' || \
	    cargo install mdbook --locked --version $(MDBOOK_VERSION) --root target/tools
	mdbook build book

cupti:
	@./install.sh >/dev/null

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' Makefile
	@echo '  make NAME        Run one example, with ARGS="..." if you like:'
	@printf '                     %s\n' $(EXAMPLES)
