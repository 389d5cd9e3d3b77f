# `make run ARGS='--no-agent'` passes flags to `muster up`.
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
SKIPS := $(TARGET)/skipped-tests
SYSROOT := $(TARGET)/sysroot
LINKER_VARIABLE := CARGO_TARGET_$(shell uname -m | tr a-z A-Z)_UNKNOWN_LINUX_GNU_LINKER
PROGRAMS := -p muster -p muster-agent -p muster-aggregator
# Where rustup puts cargo; a shell opened before it was installed does not look there.
export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: run test build dist docs lint

# Unoptimised, because that compiles several times sooner. Use `make build` for a real fleet.
# Both builds name the same packages, so that nothing is compiled twice.
run:
	@deploy/setup.sh compiler postgres
	cargo build --locked $(PROGRAMS) --bin muster-agent
	@echo; echo 'While the rest is built, this is what the agent sees here:'; echo
	@'$(TARGET)/debug/muster-agent' scan; echo
	cargo build --locked $(PROGRAMS)
	@exec '$(TARGET)/debug/muster' up $(ARGS)

test:
	@deploy/setup.sh compiler postgres
	cargo build --locked --workspace --all-targets
	@rm -f '$(SKIPS)'
	MUSTER_TEST_BIN='$(TARGET)/debug' MUSTER_TEST_SKIPS='$(SKIPS)' cargo test --locked --workspace $(ARGS)
	@if [ -s '$(SKIPS)' ]; then echo 'Skipped, in whole or in part:'; sort -u '$(SKIPS)'; else echo 'Nothing was skipped.'; fi

# The agent is built on its own, so that it takes none of the server's features.
build:
	@deploy/setup.sh compiler
	cargo build --locked --release -p muster -p muster-aggregator -p muster-kube
	cargo build --locked --profile agent -p muster-agent
	install -D -t target/bin '$(TARGET)/release/muster' '$(TARGET)/release/muster-aggregator' \
		'$(TARGET)/release/muster-kube' '$(TARGET)/agent/muster-agent'

# A directory of its own, since another linker makes cargo compile everything again.
dist:
ifneq ($(shell command -v micromamba),)
	@deploy/setup.sh compiler
	deploy/sysroot.sh '$(SYSROOT)'
	$(MAKE) build CARGO_TARGET_DIR='$(TARGET)/dist' CC='$(SYSROOT)/cc' $(LINKER_VARIABLE)='$(SYSROOT)/cc'
else
	$(MAKE) build
	@echo "muster: these packages need this machine's glibc. With micromamba installed, they need only 2.28." >&2
endif
	deploy/package.sh target/bin dist

# Rewrites the manual's generated tables.
docs:
	cargo build --locked --workspace --all-targets
	MUSTER_TEST_BIN='$(TARGET)/debug' cargo test --locked --workspace --test e2e rewrite_the_tables -- --ignored

lint:
	cargo fmt --all --check
	cd proto && buf lint && buf breaking --against released.binpb
	.ci/lint-scripts.sh
	cd deploy/prometheus && promtool check rules alerts.yaml kube-alerts.yaml && promtool test rules alerts.test.yaml
	cargo clippy --locked --workspace --all-targets -- -D warnings
