# `make help` lists the targets. Each installs what it needs into the ignored .tools/.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build
MAKEFLAGS += --no-print-directory

export PATH := $(CURDIR)/.tools/venv/bin:$(CURDIR)/.tools/kubernetes/bin:$(CURDIR)/.tools/linters/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/tests

TRIPLE = $(shell rustc --print host-tuple)
CARGO_TARGET_DIR ?= target
# Keeps one of each set of identical functions. Only on this target does Rust use a linker that can.
FOLD = $(if $(filter x86_64-unknown-linux-gnu,$(TRIPLE)),-C link-arg=-Xlinker -C link-arg=--icf=all)
# The module's tests mostly wait, so more of them run at once than there are cores. But each has a control plane to pay for.
TEST_THREADS ?= 8
# A copy of the collection that holds the development build. FULL=1 tests the checkout, with the static binary.
DEV = $(abspath $(CARGO_TARGET_DIR))/dev
TESTED = $(if $(FULL),$(CURDIR),$(DEV))
BUILD = $(if $(FULL),build,build-dev)
# FULL=1 adds the module's slow tests. Those of upgrades need binaries that only test-upgrade builds.
MODULE_TESTS = --test-threads=$(TEST_THREADS) $(if $(FULL),--include-ignored --skip begun_by_ --skip annexes_of_0_2_0 --skip the_old_binary) $(ONLY)
# Ansible refuses non-blocking standard streams, which some CI runners hand out.
BLOCKING_IO := </dev/null 2>&1 | cat
SHELL_SCRIPTS = $(shell git grep -lE '^\#!.*[ /](ba)?sh$$' -- ':!*.py')

.PHONY: help setup build build-dev test test-full test-core test-unit test-module test-oldest test-molecule test-ansible test-upgrade test-aarch64 test-publish test-cluster test-guest test-mutants coverage chaos fuzz lint demo bench dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

setup: ## Install the development tools
	@scripts/setup

build: ## Build the static module at library/noderoll (NODEROLL_PREBUILT=1 keeps the one that is there)
ifeq ($(NODEROLL_PREBUILT),1)
	@test -x library/noderoll || { echo "NODEROLL_PREBUILT=1, but there is no library/noderoll" >&2; exit 1; }
else
	@scripts/setup rust
	@# A fixed load address, as kubectl has, saves the relocation tables: 5 % of what Ansible uploads.
	RUSTFLAGS="-C target-feature=+crt-static" cargo rustc --release --locked --bin noderoll --target $(TRIPLE) -- -C relocation-model=static $(FOLD)
	@install -m 755 $(CARGO_TARGET_DIR)/$(TRIPLE)/release/noderoll library/.staged
	@mv -f library/.staged library/noderoll
endif

build-dev: ## Build the binary that tests use, with short timings, into a copy of the collection at target/dev
	@scripts/setup rust
	cargo build --locked --features short-timings
	@rm -rf $(DEV) && mkdir -p $(DEV)/library
	@cp -a galaxy.yml meta playbooks plugins roles $(DEV)
	@install --strip $(CARGO_TARGET_DIR)/debug/noderoll $(DEV)/library

# Many control planes share the cores, and cost a quarter less CPU this way. The benchmark's keeps Go's threads.
test-module test-molecule test-ansible: export GOMAXPROCS ?= 1
test-module test-molecule test-ansible: export GOGC ?= 400

test: $(BUILD) ## Run the tests that need no privileges and no git history
	@scripts/setup rust kubernetes python
	@# The other tests use the time that the module's spend waiting. Each target's output comes when it has ended.
	$(MAKE) $(if $(FULL),--jobs=1,--jobs=2 --output-sync) --assume-old=$(BUILD) test-module test-unit test-molecule test-ansible

test-full: ## Run those with the static binary and real timings, and all the slow ones, as root
	$(MAKE) --jobs=1 FULL=1 test test-oldest test-upgrade test-publish test-mutants chaos test-cluster

test-core: ## Run the tables of the pure rules, and the model check: seconds, and no cluster
	@scripts/setup rust
	cargo test --locked --package noderoll-core

test-unit: test-core ## Run those, and the binary's own unit and property tests
	cargo test --locked --package noderoll

test-module: $(BUILD) ## Run the binary against real control planes (ONLY=word picks tests; FULL=1: the static binary, and the slow tests too)
	@scripts/setup rust kubernetes python
	NODEROLL_BIN=$(TESTED)/library/noderoll \
		cargo test --locked --package module-tests $(if $(FULL),,--features short-timings) -- $(MODULE_TESTS)

test-oldest: ## Do a few whole rolls on the oldest Kubernetes that is tested
	NODEROLL_KUBERNETES=1.25.3 $(MAKE) test-module ONLY='roll::story:: the_cluster_has_the_version'

test-molecule: $(BUILD) ## Run molecule's default scenario
	@scripts/setup kubernetes python
	NODEROLL_COLLECTION=$(TESTED) HARNESS_OWNER=$$$$ molecule test $(BLOCKING_IO)

test-ansible: $(BUILD) ## Run the role against a fake module, and a few playbooks (FULL=1: all, with three releases of Ansible)
	@scripts/setup rust kubernetes python $(if $(FULL),ansibles)
	NODEROLL_COLLECTION=$(TESTED) pytest --numprocesses=$(if $(FULL),4,2 -m quick) -k '$(ONLY)' tests/ansible $(BLOCKING_IO)

test-upgrade: build ## Begin rolls with releases 0.1.0 and 0.2.0, built from git, and finish them with this binary
	@scripts/setup rust kubernetes python released
	NODEROLL_BIN=$(CURDIR)/library/noderoll \
		cargo test --locked --package module-tests -- --test-threads=5 --ignored released::upgrade::

test-aarch64: ## Cross-build the aarch64 binary, and do whole rolls with it under qemu-user
	@scripts/setup rust kubernetes python
	scripts/build-aarch64
	NODEROLL_BIN=$(abspath $(CARGO_TARGET_DIR))/cross/emulated cargo test --locked --package module-tests -- \
		--test-threads=$(TEST_THREADS) roll::story:: roll::units:: input::connection::

test-publish: build ## Run Galaxy's importer and ansible-test sanity on the collection's tarball
	@scripts/setup python importer sanity
	scripts/check-collection $(BLOCKING_IO)

test-cluster: ## Run molecule's scenario on real nodes, as root (ONLY=word picks checks by name)
	@scripts/setup kubernetes previous python
	@python -m lab check
	@$(MAKE) build
	PYTEST_ADDOPTS="-k '$(ONLY)'" tests/lab/scripts/run molecule test --scenario-name cluster $(BLOCKING_IO)

test-guest: build ## Roll a small lab under qemu, as root (CGROUP=v2 or v1; ONLY=word picks checks by name)
	@scripts/setup kubernetes previous python
	tests/lab/scripts/guest pytest --verbose tests/cluster/test_lab_topologies.py -k '$(or $(ONLY),two_nodes)'

test-mutants: ## Break the core on purpose, and see the model check name each invariant
	@scripts/setup rust python
	python tests/mutants.py

coverage: ## Print the line coverage of test-unit and test-module (FULL=1 adds the slow tests)
	@scripts/setup rust kubernetes python llvm
	scripts/coverage $(MODULE_TESTS)

SEEDS ?= 1-500
chaos: ## Run the seeded fault test for a range of seeds (SEEDS=1-500)
	NODEROLL_SEEDS=$(SEEDS) $(MAKE) test-module FULL=1 ONLY='chaos:: --nocapture'
	NODEROLL_SEEDS=$(SEEDS) $(MAKE) test-ansible FULL=1 ONLY=test_faults

PARSERS ?= pods watches selectors metrics state versions quantities durations times
FUZZ_SECONDS ?= 60
# Stable Rust has the instrumentation that libFuzzer needs, as options of LLVM.
COVERAGE := -C passes=sancov-module \
	$(addprefix -C llvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
fuzz: ## Run libFuzzer on each of our own parsers (PARSERS=pods FUZZ_SECONDS=60); needs a C++ compiler
	@scripts/setup rust
	@# The parsers are in both crates. With --target, the flags spare the build scripts.
	RUSTFLAGS="-C opt-level=2 $(COVERAGE)" cargo build --locked --features fuzz --target $(TRIPLE)
	@install -D $(CARGO_TARGET_DIR)/$(TRIPLE)/debug/noderoll $(CARGO_TARGET_DIR)/fuzz/fuzzer
	@for parser in $(PARSERS); do \
		mkdir -p $(CARGO_TARGET_DIR)/fuzz/$$parser/corpus; \
		echo "Fuzzing $$parser. An input that fails would be saved in $(CARGO_TARGET_DIR)/fuzz/$$parser"; \
		env -C $(CARGO_TARGET_DIR)/fuzz/$$parser NODEROLL_FUZZ=$$parser \
			../fuzzer corpus -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1; \
	done

lint: ## Run every linter
	@scripts/setup rust python linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/check-layers
	ruff check
	ruff format --check
	mypy
	shellcheck --external-sources $(SHELL_SCRIPTS)
	actionlint
	ansible-lint $(BLOCKING_IO)

demo: ## Upgrade a three-node cluster on loopback, with a pause; then show a pod that stays and a service that is saved
	@scripts/setup rust kubernetes python
	@$(MAKE) build
	@python -m harness.demo

bench: build ## Measure the module beside its peers (BENCH='--help' lists the cases)
	@scripts/setup kubernetes previous python peers
	python -u -m bench $(BENCH)

dist: build ## Build the release files in dist/: the collection, with binaries for x86_64 and aarch64
	@scripts/setup python
	scripts/build-aarch64
	scripts/dist
