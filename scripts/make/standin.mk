# SPDX-License-Identifier: GPL-2.0
# The modules that only tests load.

.PHONY: standin

standin: kernel ## Build the stand-in device that tests use in place of a card
	@mkdir -p $(OUT)/standin
	@$(IN) make -s -j$$(nproc) -C $(LINUX)/kdir $(if $(filter debug,$(KERNEL)),LLVM=1) \
		M=/project/tools/rigs/standin/module MO=/project/$(OUT)/standin MLX4_SOURCE=$(LINUX)/source \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	@cp -u $(OUT)/standin/*.ko $(OUT)/
