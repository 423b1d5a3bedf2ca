# SPDX-License-Identifier: GPL-2.0
# The test suites. T='quota log' picks selftests by name, and V=1 shows their output.
# A selftest that needs more than these prerequisites adds its own to its suite's target.

RUN_SELFTESTS = $(IN) build/cargo/release/run-selftests $(if $(V),--verbose)

.PHONY: test test-long test-debug test-debug-suite

test: module standin tools ## Run the host tests and the selftests (T=NAME for one)
	@$(RUN_SELFTESTS) test $(T)

test-long: module standin tools ## Run the slow selftests
	@$(RUN_SELFTESTS) long $(T)

test-debug: ## Run selftests on a kernel with KASAN, lockdep and kmemleak
	@$(MAKE) --no-print-directory KERNEL=debug test-debug-suite

test-debug-suite: module standin tools
	@$(RUN_SELFTESTS) debug $(T)
