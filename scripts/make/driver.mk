# SPDX-License-Identifier: GPL-2.0
# Running on somebody's own mlx4_ib. Documentation/testing.rst is the guide.

.PHONY: driver driver-source compare

ifneq ($(and $(is-tree),$(MLX4_IB)$(filter driver-source,$(goals))),)
$(error a tree runs with its own mlx4_ib; patch that, or give KERNEL=SERIES)
endif

driver: kernel
ifneq ($(MLX4_IB),)
	@scripts/driver take "$$MLX4_IB" $(OUT)
	@$(IN) scripts/driver build $(LINUX) $(OUT) $(SYSROOT_COMPILER)
endif

driver-source: kernel ## Copy the stock driver's source to build/mlx4, to patch it
	@$(IN) scripts/driver source $(LINUX) build/mlx4

ifneq ($(filter compare,$(goals)),)
$(if $(MLX4_IB),,$(error give MLX4_IB=PATH, an mlx4_ib.ko or its source folder, to compare with the stock one))
endif

compare: $(if $(FILE),scenario-file) module standin ## List the scenarios that MLX4_IB fixes and breaks
	@$(CARGO) build --quiet --release --locked -p scenario
	@$(MAKE) --no-print-directory MLX4_IB= module standin
	@$(IN) scripts/compare-drivers $(if $(FILE),"$(SCENARIO_FILE)",tools/testing/scenarios/*.cm)
