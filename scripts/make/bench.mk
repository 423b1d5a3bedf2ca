# SPDX-License-Identifier: GPL-2.0
# The benchmarks. Documentation/performance.rst gives the method.

.PHONY: bench bench-kernel bench-core

bench: bench-kernel bench-core ## Compare the module's cost with the C code's, and draw build/bench.svg

bench-kernel: module standin tools
	@$(NEED) gnuplot-nox
	@scripts/vm --name bench --clock count --memory 2G --timeout 3000 sh -ec \
		'modprobe mlx4_ib; insmod $$MODULES/mlx4_cm_standin.ko; \
		cp build/cargo/release/cm-bench /tmp; \
		/tmp/cm-bench $$MODULES/mlx4_cm_pv.ko report build/bench.txt'
	@$(IN) gnuplot -c tools/testing/bench/plot.gnuplot build/bench.txt build/bench.svg

bench-core: sysroot
	@$(CARGO) bench --locked -q -p cm-bench --features wall-clock --bench core
