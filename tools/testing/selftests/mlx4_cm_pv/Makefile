# SPDX-License-Identifier: GPL-2.0
# kselftest's all, run_tests and install. The project's 'make test' needs none of them.
#
# In a copy of this folder in a kernel tree, CHECKOUT names the project, which builds
# the modules and programs that the tests use. KERNEL is the kernel that they are for:
# by default that tree if it is built, and otherwise as for 'make test'.

# The rest start guests of their own, take hours, or need a certain kernel or clock.
TEST_PROGS := $(shell grep -lE '^. suite:.* test' test_*.sh | xargs grep -LE '^. (guest: (none|.*count)|kernel:)')
TEST_FILES := $(filter-out test_% card_% installed_%,$(wildcard *.sh)) config settings

CHECKOUT ?= $(if $(wildcard ../lib.mk),,$(abspath ../../../..))
built-tree = $(dir $(wildcard $(or $(O),$(KBUILD_OUTPUT),../../../..)/.config))
kernel = $(or $(KERNEL),$(abspath $(built-tree)))

# The variables that a kernel's Makefile exports would mislead the project's own Kbuild.
passed-on := HOME PATH XDG_CACHE_HOME MIRROR SSL_CERT_FILE RUST_BUILD http_proxy https_proxy no_proxy \
	$(filter CARGO_%,$(.VARIABLES))
PROJECT_MAKE = env -i $(foreach name,$(passed-on),$(if $($(name)),$(name)="$$$(name)")) \
	make --no-print-directory -C '$(CHECKOUT)' \
	$(if $(kernel),KERNEL='$(if $(findstring /,$(kernel)),$(abspath $(kernel)),$(kernel))')

ifneq ($(wildcard ../lib.mk),)

TEST_GEN_FILES := support

include ../lib.mk

.PHONY: $(OUTPUT)/support
$(OUTPUT)/support:
ifneq ($(CHECKOUT),)
	@$(PROJECT_MAKE) kselftest-support
	@rm -rf $@ && cp -r '$(CHECKOUT)/build/kselftest-support' $@
else
	@mkdir -p $@
	@[ -d $@/build ] || echo "mlx4_cm_pv: give CHECKOUT=PATH to build its modules; without them the tests skip" >&2
endif

else

SHELL := /bin/bash
INSTALL_PATH ?= $(CHECKOUT)/build/kselftest

.PHONY: all install run_tests clean

all:
	@$(PROJECT_MAKE) kselftest-support kselftest-runner

# This is the layout of 'make kselftest-install' in a kernel tree.
install: all
	@rm -rf '$(INSTALL_PATH)/mlx4_cm_pv' && mkdir -p '$(INSTALL_PATH)/mlx4_cm_pv'
	@cp $(TEST_PROGS) $(TEST_FILES) '$(INSTALL_PATH)/mlx4_cm_pv/'
	@cp -r '$(CHECKOUT)/build/kselftest-support' '$(INSTALL_PATH)/mlx4_cm_pv/support'
	@cp -rn '$(CHECKOUT)/build/kselftest-runner/.' '$(INSTALL_PATH)/'
	@list='$(INSTALL_PATH)/kselftest-list.txt' && touch "$$list" && sed -i '/^mlx4_cm_pv:/d' "$$list" && \
		printf 'mlx4_cm_pv:%s\n' $(TEST_PROGS) >>"$$list"
	@echo "Run $(INSTALL_PATH)/run_kselftest.sh in a disposable guest"

# They run on this very kernel, with the modules in MODULES, as scripts/vm sets it.
run_tests:
	@echo "TAP version 13"; echo "1..$(words $(TEST_PROGS))"; for test in $(TEST_PROGS); do \
		name="selftests: mlx4_cm_pv: $$test"; echo "# $$name"; \
		./$$test 2>&1 | sed -u 's/^/# /'; \
		case $${PIPESTATUS[0]} in \
		0) echo "ok $$((++number)) $$name" ;; \
		4) echo "ok $$((++number)) $$name # SKIP" ;; \
		*) echo "not ok $$((++number)) $$name"; status=1 ;; \
		esac; \
	done; exit $${status:-0}

clean:
	rm -rf '$(CHECKOUT)'/build/kselftest{,-support,-runner}

endif
