# SPDX-License-Identifier: GPL-2.0
# What the selftests' own Makefile installs beside them, so that they need no checkout.

SUPPORT := build/kselftest-support
# The tests find these at the same paths below that folder as below the checkout.
SUPPORT_FILES := Documentation/ABI tools/testing/scenarios tools/rigs/softroce.sh tools/rigs/softroce/cases.sh \
	build/command/mlx4-cm-pv
# Each is PACKAGE:PROGRAM.
SUPPORT_PROGRAMS := standin:standin cm-traffic:cm-traffic scenario:scenario switch:softroce-switch

.PHONY: kselftest-support kselftest-runner

takes.kselftest-support += RUST_BUILD

# The programs are static, since the guest need not have the sysroot's libraries.
kselftest-support: module standin sysroot-command
	@rm -rf $(SUPPORT) && mkdir -p $(SUPPORT)/build/modules $(SUPPORT)/build/cargo/release
	@cp -r --parents -t $(SUPPORT) $(SUPPORT_FILES)
	@cp $(OUT)/mlx4_cm_*.ko $(SUPPORT)/build/modules/
	@cp build/command/mlx4-cm-pv $(SUPPORT)/build/cargo/release/
	@set -e; for program in $(SUPPORT_PROGRAMS); do \
		$(CARGO) rustc --release --locked -p $${program%:*} --bin $${program#*:} -- \
			-C target-feature=+crt-static -C strip=symbols; \
		cp build/cargo/release/$${program#*:} $(SUPPORT)/build/cargo/release/; \
	done

# Only the newest kernel comes with its source.
kselftest-runner: sysroot
	@mkdir -p build/$@
	@series=$$(scripts/kernel-default) && scripts/kernel-stock $$series && \
		$(IN) env -C /cache/linux-$$series/source/tools/testing/selftests \
		cp -r run_kselftest.sh kselftest /project/build/$@/

test-long: $(if $(filter kselftest test_kselftest.sh,$(or $(T),kselftest)),kselftest-tests)

.PHONY: kselftest-tests
kselftest-tests: kselftest-support
	@$(NEED) rsync
