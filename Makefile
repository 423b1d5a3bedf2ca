# SPDX-License-Identifier: GPL-2.0
# Each file in scripts/make holds one family of targets; 'make help' lists them.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)

.DEFAULT_GOAL := modules
# The steps share one cache and bring their own parallelism.
.NOTPARALLEL:

include scripts/make/sysroot.mk
include $(filter-out %/sysroot.mk,$(sort $(wildcard scripts/make/*.mk)))

.PHONY: help

help: ## List the targets
	@awk -F ':.*## ' 'NF == 2 { printf "  %-16s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo
	@echo "  KERNEL=7.2 selects Linux 7.2 in place of 7.3, for any target."
