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

# Only the newest kernel comes with its source.
lint-c: sysroot
	@$(NEED) perl
	@series=$$(scripts/kernel-default) && scripts/kernel-stock $$series && \
		$(IN) /cache/linux-$$series/source/scripts/checkpatch.pl --no-tree --quiet --terse --show-types --file \
		$(call sources,src tools,-name '*.[ch]')

lint-rust: sysroot
	@$(NEED) rust-clippy
	@$(IN) scripts/shim-bindings --check
	@$(IN) rustfmt --check $(call sources,src tools,-name '*.rs')
	@$(CARGO) clippy --release --locked --workspace --all-targets --all-features -- -D warnings
	@# Nothing is linked, so libFuzzer need not be compiled.
	@$(IN) env -C tools/testing/fuzz CUSTOM_LIBFUZZER_PATH=/libunused.a \
		cargo clippy --release --locked --all-targets -- -D warnings

# lint_build NAME,MAKE-ARGUMENTS: objtool has no flag to deny its warnings on every kernel.
lint_build = said=$$($(SYSROOT_MAKE) -j2 KBUILD_DIR=$(OUT)/$(1) CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror \
	$(2) modules 2>&1); status=$$?; echo "$$said"; [ $$status = 0 ] && ! echo "$$said" | grep -qi 'warning:'

lint-module: kernel
	@$(NEED) rust-clippy
	@if $(IN) test -d $(LINUX)/kdir/rust; then $(call lint_build,clippy,RUST_BUILD=native); fi
	@$(call lint_build,clippy-compat,RUST_BUILD=compat)
