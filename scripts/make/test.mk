# SPDX-License-Identifier: GPL-2.0
# The test suites. T='quota log' picks selftests by name, and V=1 shows their output.
# A selftest that needs more than these prerequisites adds its own to its suite's target.

RUNNER := $(IN) build/cargo/release/run-selftests

# run_suite SUITE: first builds for each kernel that one of its tests asks for.
define run_suite
	@kernels=$$($(RUNNER) --kernels $(1) $(T)) && for kernel in $$kernels; do \
		[ $$kernel = $(KERNEL) ] || $(MAKE) --no-print-directory KERNEL=$$kernel RUST_BUILD= module standin || exit; \
	done
	@cp $(OUT)/mlx4_cm_pv.ko build/
	@$(RUNNER) $(if $(V),--verbose) $(if $(JOBS),--jobs '$(JOBS)') $(1) $(T)
endef

.PHONY: test test-long test-debug test-debug-suite rustc-backports

test: module standin tools ## Run the host tests and the selftests (T=NAME for one)
	$(call run_suite,test)

test-long: module standin tools rustc-backports ## Run the slow selftests
	$(call run_suite,long)

test-debug: ## Run selftests on a kernel with KASAN, lockdep and kmemleak
	@$(MAKE) --no-print-directory KERNEL=debug test-debug-suite

test-debug-suite: module standin tools
	$(call run_suite,debug)

rustc-backports: sysroot
	@scripts/rustc-backports
