# SPDX-License-Identifier: GPL-2.0
# Each file in scripts/make holds one family of targets; 'make help' lists them.
# The DKMS package has module.mk alone.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)

.DEFAULT_GOAL := modules
# The steps share one cache and bring their own parallelism.
.NOTPARALLEL:

first := $(wildcard scripts/make/goals.mk) $(wildcard scripts/make/sysroot.mk)
last := $(wildcard scripts/make/variables.mk)
include $(first) $(filter-out $(first) $(last),$(sort $(wildcard scripts/make/*.mk))) $(last)

.PHONY: help

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z_-]+:/ && NF == 2 { printf "  %-16s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo
	@echo "  KERNEL=6.12     Use that series (6.1, 6.12 or one in backports) in place of the newest"
	@echo "  KERNEL=PATH     Use the kernel that you built there; see tools/testing/guest.config"
	@echo "  RUST_BUILD=     native or compat: force the kernel's own crates, or the stand-ins"
	@echo "  MLX4_IB=PATH    Run on your own mlx4_ib.ko, or on one built from your source folder"
