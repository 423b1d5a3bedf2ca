# SPDX-License-Identifier: GPL-2.0
# The module: for any kernel whose headers are here, or for the sysroot's.

RELEASE ?= $(shell uname -r)
KDIR ?= /lib/modules/$(RELEASE)/build
KBUILD_DIR ?= build/kbuild
KBUILD = $(MAKE) --no-print-directory -C $(KDIR) M=$(abspath $(KBUILD_DIR)) \
	$(if $(MLX4_IB_KO),MLX4_IB_KO=$(abspath $(MLX4_IB_KO)))

# link_sources FOLDER,BUILD: before 6.13, Kbuild can only build a module beside its
# sources. So it is given links to them.
link_sources = mkdir -p $(2) && find $(2) -xtype l -delete && cp -rsf "$$PWD"/$(1)/. $(2)/

# What Kbuild needs in the sysroot, and how to run this Makefile there.
SYSROOT_COMPILER = $(if $(filter debug,$(KERNEL)),LLVM=1) \
	$(if $(is-tree),$(shell XDG_CACHE_HOME='$(XDG_CACHE_HOME)' scripts/kernel-tree options $(KERNEL)))
SYSROOT_KBUILD = $(SYSROOT_COMPILER) $(if $(MLX4_IB),MLX4_IB_KO=/project/$(OUT)/mlx4_ib.ko)
SYSROOT_MAKE = $(IN) env -u MLX4_IB make -s KDIR=$(LINUX)/kdir $(SYSROOT_KBUILD)

# modpost names only the first few such symbols, and not what is wrong with them.
NAME_UNEXPORTED = nm -u $(KBUILD_DIR)/src/mlx4_cm_pv.o 2>/dev/null | awk '$$1 == "U" { print $$2 }' | \
	scripts/module/check-exports $(KDIR)

.PHONY: modules modules_install module clean

modules: ## Build for the kernel in KDIR, the running one by default (plain 'make')
	@scripts/module/check $(KDIR)
	@$(call link_sources,src,$(KBUILD_DIR)/src) && cp -sf $(CURDIR)/Kbuild $(KBUILD_DIR)/
	+@rustc=$$(scripts/module/find-rustc $(KDIR)) && \
		$(KBUILD) RUSTC=$$rustc RUST_LIB_SRC="$$(scripts/module/find-rustc --library $$rustc)" modules || \
		{ $(NAME_UNEXPORTED); exit 1; }
	@cp -u $(KBUILD_DIR)/src/mlx4_cm_pv.ko $(KBUILD_DIR)/

modules_install:
	+@$(KBUILD) modules_install

module: driver ## Build build/mlx4_cm_pv.ko for the sysroot's stock kernel
	@$(SYSROOT_MAKE) -j2 KBUILD_DIR=$(OUT)/kbuild modules
	@cp -u $(OUT)/kbuild/mlx4_cm_pv.ko $(OUT)/
	@cp $(OUT)/mlx4_cm_pv.ko build/

clean: ## Remove build/; the cache stays
	rm -rf build
