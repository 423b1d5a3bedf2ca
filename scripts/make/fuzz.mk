# SPDX-License-Identifier: GPL-2.0
# Fuzzing. The corpora and whatever fails are kept in build/fuzz.

FUZZ_TARGETS ?= mads saved parser
FUZZ_SECONDS ?= 900

CARGO_FUZZ := /cache/cargo-fuzz/bin/cargo-fuzz

.PHONY: fuzz

# The code under test has no unsafe block, so a sanitizer would only slow it down.
fuzz: sysroot ## Fuzz the core, its saved state and the scenario parser (FUZZ_SECONDS=900 each)
	@$(NEED) g++
	@$(IN) test -x $(CARGO_FUZZ) || \
		$(IN) cargo install --locked --debug --version 0.13.1 --root /cache/cargo-fuzz cargo-fuzz
	@mkdir -p $(addprefix build/fuzz/,$(FUZZ_TARGETS) parser saved)
	@cp tools/testing/core/tests/map/saved-1.bin build/fuzz/saved/
	@awk '/^scenario / { close(out); out = "build/fuzz/parser/" $$2 } out { print >out }' \
		tools/testing/scenarios/*.cm
	@for target in $(FUZZ_TARGETS); do \
		$(IN) env -C tools RUSTC_BOOTSTRAP=1 $(CARGO_FUZZ) run --sanitizer none \
			--fuzz-dir testing/fuzz --codegen-units 16 $$target /project/build/fuzz/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=1024 -len_control=0 -print_final_stats=1 \
			-artifact_prefix=/project/build/fuzz/$$target- || exit; \
	done
