#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The newest rustc of the backports makes the compatible build without a warning,
# and the scenarios hold on it.
#
# suite: long
# kernel: 6.12
# guest: none
# timeout: 1200

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

OUT=build/$KERNEL/newest-rustc

it_builds() {
	local said
	rm -rf "$OUT"
	said=$(make -s -j2 KDIR="/cache/linux-$KERNEL/kdir" KBUILD_DIR="$OUT" RUST_BUILD=compat \
		RUSTC=/cache/rustc-backports/rustc 2>&1) || fail "$said"
	echo "$said"
	[[ $said == *"$(/cache/rustc-backports/rustc -V | cut -d ' ' -f 1-2)"* && $said != *warning* ]]
	cp "build/$KERNEL/mlx4_cm_standin.ko" "$OUT/"
}

the_scenarios_hold() {
	scripts/vm --clock skip --name newest-rustc env MODULES="/project/$OUT" \
		"$(dirname "$0")/test_scenarios.sh" >"$OUT/results" || fail "$(grep -v '^ok' "$OUT/results")"
	tail -n 1 "$OUT/results"
}

ktap_print_header
ktap_set_plan 2
check it_builds it_builds
check the_scenarios_hold the_scenarios_hold
ktap_finished
