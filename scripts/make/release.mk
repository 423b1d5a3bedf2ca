# SPDX-License-Identifier: GPL-2.0
# The last release, built from this repository's history, for the tests of upgrading from it.

LAST_RELEASE := 2bea4da

.PHONY: last-release upgrade-tests

# Its own scripts would prepare the shared cache their way, so only its Kbuild is used.
last-release: kernel build/release/Makefile
	@$(IN) env -C build/release make -s KDIR=$(LINUX)/kdir KBUILD_DIR=$(OUT)/kbuild modules
	@mkdir -p $(OUT) && cp build/release/$(OUT)/kbuild/mlx4_cm_pv.ko $(OUT)/last_release.ko

# It is made again when this file names another release.
build/release/Makefile: scripts/make/release.mk
	@git cat-file -e $(LAST_RELEASE) || \
		{ echo "this needs commit $(LAST_RELEASE); run 'git fetch --unshallow'" >&2; exit 1; }
	@rm -rf $(@D) $(@D).new && mkdir -p $(@D).new
	@git archive $(LAST_RELEASE) | tar -x -C $(@D).new
	@touch $(@D).new/Makefile && mv $(@D).new $(@D)

test-long: $(if $(filter upgrade card_upgrade test_upgrade.sh test_card_upgrade.sh,$(or $(T),upgrade)),upgrade-tests)

upgrade-tests: last-release
	@$(NEED) udev
