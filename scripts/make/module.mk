# SPDX-License-Identifier: GPL-2.0
# The module: for any prepared kernel, or for the sysroot's.

RELEASE ?= $(shell uname -r)
KDIR ?= $(firstword $(wildcard /var/cache/mlx4_cm_pv/$(RELEASE)/kdir) /lib/modules/$(RELEASE)/build)
KBUILD_DIR ?= build/kbuild
KBUILD = $(MAKE) --no-print-directory -C $(KDIR) M=$(CURDIR) MO=$(abspath $(KBUILD_DIR))

# How to run this Makefile in the sysroot, for its kernel.
SYSROOT_MAKE = $(IN) make -s KDIR=$(LINUX)/kdir $(if $(filter debug,$(KERNEL)),LLVM=1)

.PHONY: modules modules_install module clean

modules: ## Build for the kernel in KDIR, the running one by default (plain 'make')
	@rustc=$$(scripts/check-kdir $(KDIR)) && mkdir -p $(KBUILD_DIR) && \
		$(KBUILD) RUSTC=$$rustc modules
	@cp $(KBUILD_DIR)/src/mlx4_cm_pv.ko $(KBUILD_DIR)/

modules_install:
	@$(KBUILD) modules_install

module: kernel ## Build build/mlx4_cm_pv.ko for the sysroot's stock kernel
	@$(SYSROOT_MAKE) -j2 KBUILD_DIR=$(OUT)/kbuild modules
	@cp $(OUT)/kbuild/mlx4_cm_pv.ko $(OUT)/
	@cp $(OUT)/mlx4_cm_pv.ko build/

clean: ## Remove build/; the cache stays
	rm -rf build
