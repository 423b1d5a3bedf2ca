# SPDX-License-Identifier: GPL-2.0
# The modules that only tests load.

# test_modules FOLDER,NAME: builds those of a folder in $(OUT)/NAME, and leaves them in $(OUT).
test_modules = $(IN) sh -ec '$(call link_sources,$(1),$(OUT)/$(2)); \
	make -s -j$$(nproc) -C $(LINUX)/kdir M=/project/$(OUT)/$(2) $(SYSROOT_KBUILD) \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules; \
	cp -u $(OUT)/$(2)/*.ko $(OUT)/'

.PHONY: standin

standin: driver ## Build the stand-in device that tests use in place of a card
	@$(call test_modules,tools/rigs/standin/module,standin)
