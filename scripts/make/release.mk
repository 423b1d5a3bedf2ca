# SPDX-License-Identifier: GPL-2.0
# The last release, built from this repository's history, for the tests of upgrading from it.

LAST_RELEASE := 68846a0

.PHONY: last-release upgrade-tests

# Its own scripts would prepare the shared cache their way, so only its Kbuild is used.
# It ran on no kernel before 7.2.
last-release: kernel build/release/Makefile
ifeq ($(filter 6.%,$(KERNEL)),)
	@$(IN) env -C build/release make -s KDIR=$(LINUX)/kdir KBUILD_DIR=$(OUT)/kbuild \
		MLX4_IB_DIR=$(LINUX)/source/drivers/infiniband/hw/mlx4 modules
	@cp build/release/$(OUT)/kbuild/mlx4_cm_pv.ko build/release/$(OUT)/
endif

build/release/Makefile:
	@git cat-file -e $(LAST_RELEASE) || \
		{ echo "this needs commit $(LAST_RELEASE); run 'git fetch --unshallow'" >&2; exit 1; }
	@rm -rf $(@D) $(@D).new && mkdir -p $(@D).new
	@git archive $(LAST_RELEASE) | tar -x -C $(@D).new
	@mv $(@D).new $(@D)

test-long: $(if $(filter card_upgrade test_card_upgrade.sh,$(or $(T),card_upgrade)),upgrade-tests)

upgrade-tests: last-release
	@$(NEED) udev
