# SPDX-License-Identifier: GPL-2.0
# The benchmarks. Documentation/performance.rst gives the method.

BENCH := tools/testing/bench
BENCH_OUT := build/bench
BENCH_RUN := scripts/vm --name bench --clock count --memory 3G --timeout 7200 $(BENCH)/guest
BUILDS_WORKLOADS := bulk:64000 churn:64000:100 inherited:64000

.PHONY: bench bench-docs bench-kernel bench-card bench-core bench-builds bench-tool

takes.bench-kernel += WORKLOADS ALONE
takes.bench-card += RUST_BUILD
takes.bench-builds += WORKLOADS

bench: bench-kernel bench-card bench-core ## Compare the module's cost with the C code's, and draw build/bench.svg

bench-docs: bench ## The same, and put the figures into the manual
	@$(BENCH)/document

# Only a whole run is kept.
bench-kernel: module standin bench-tool
ifeq ($(WORKLOADS)$(ALONE),)
	@$(NEED) gnuplot-nox
	@$(BENCH_RUN) --save $(BENCH_OUT)
	@$(IN) gnuplot -c $(BENCH)/plot.gnuplot $(BENCH_OUT)/figures.tsv build/bench.svg
else
	@$(BENCH_RUN) $(WORKLOADS) $(if $(ALONE),--alone)
endif

bench-card: module card bench-tool
	@$(IN) $(BENCH)/card $(BENCH_OUT)/figures.tsv >$(BENCH_OUT)/card.rst
	@cat $(BENCH_OUT)/card.rst

bench-core: bench-tool
	@$(CARGO) bench --locked -q -p cm-bench --features wall-clock --bench core >$(BENCH_OUT)/core.txt
	@{ sed -n '/^model name/{s/.*: \(.*\)/On one core of \1::\n/p;q}' /proc/cpuinfo; \
		sed 's/^./    &/; s/ *$$//' $(BENCH_OUT)/core.txt; } | tee $(BENCH_OUT)/core.rst

bench-builds: standin bench-tool ## Compare the compatible build's cost with the native one's
	@$(MAKE) --no-print-directory module RUST_BUILD=native
	@cp $(OUT)/mlx4_cm_pv.ko $(BENCH_OUT)/native.ko
	@$(MAKE) --no-print-directory module RUST_BUILD=compat
	@$(BENCH_RUN) --strict --against $(BENCH_OUT)/native.ko $(or $(WORKLOADS),$(BUILDS_WORKLOADS))

bench-tool: sysroot
	@mkdir -p $(BENCH_OUT)
	@$(CARGO) build --release --locked -q -p cm-bench
