# SPDX-License-Identifier: GPL-2.0
# Every linter, on all of the code, with warnings denied.

sources = $(shell find $(1) -type f \( $(2) \) ! -path '*/target/*')
SHELL_SCRIPTS = $(shell grep -rlE '^(\#!/bin/(ba)?sh|\# shellcheck shell=)' .ci scripts tools \
	--exclude-dir=target --exclude='*.rs')

.PHONY: lint lint-rust lint-module lint-c lint-shell

lint: lint-shell lint-c lint-rust lint-module ## Run rustfmt, clippy, checkpatch and shellcheck

lint-shell: sysroot
	@$(NEED) shellcheck
	@$(IN) shellcheck -x -P SCRIPTDIR $(SHELL_SCRIPTS)

lint-c: kernel
	@$(NEED) perl
	@$(IN) $(LINUX)/source/scripts/checkpatch.pl --no-tree --quiet --terse --show-types --file \
		$(call sources,src tools,-name '*.[ch]')

lint-rust: sysroot
	@$(NEED) rust-clippy
	@$(IN) rustfmt --check $(call sources,src tools,-name '*.rs')
	@$(CARGO) clippy --release --locked --workspace --all-targets --all-features -- -D warnings
	@# Nothing is linked, so libFuzzer need not be compiled.
	@$(IN) env -C tools/testing/fuzz CUSTOM_LIBFUZZER_PATH=/libunused.a \
		cargo clippy --release --locked --all-targets -- -D warnings

lint-module: kernel
	@$(NEED) rust-clippy
	@$(SYSROOT_MAKE) -j2 KBUILD_DIR=$(OUT)/clippy CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror modules
