# SPDX-License-Identifier: GPL-2.0
# The benchmarks. Documentation/performance.rst gives the method.

BENCH_VM := scripts/vm --name bench --clock count --memory 3G --timeout 7200 tools/testing/bench/guest

.PHONY: bench bench-kernel bench-tool bench-core

takes.bench-kernel += WORKLOADS ALONE

bench: bench-kernel ## Compare the module's cost with the C code's

bench-tool: sysroot
	@$(CARGO) build --release --locked -q -p cm-bench

bench-kernel: module standin bench-tool
	@$(BENCH_VM) $(WORKLOADS) $(if $(ALONE),--alone)

bench-core: sysroot
	@$(CARGO) bench --locked -q -p cm-bench --features wall-clock --bench core
