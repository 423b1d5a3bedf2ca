#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A connection costs what the manual says. Instructions are counted, not timed.
#
# suite: test
# guest: --clock count
# timeout: 1200

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

MANUAL=$(dirname "$0")/../../../../Documentation/performance.rst
FIGURES=/tmp/cost-figures

figure() {
	sed -n "s/^$1 //p" "$FIGURES"
}

measure() {
	load_standin
	stage cm-bench
	cm-bench "$MODULES/mlx4_cm_pv.ko" figures 64000 | tee "$FIGURES"
	[ -n "$(figure ratio_percent)" ] || fail "the benchmark gave no figures"
}

ratio_is_as_documented() {
	local documented
	documented=$(sed -n "s/^Linux $KERNEL .* \([0-9]\)\.\([0-9][0-9]\)$/\1\2/p" "$MANUAL")
	[ -n "$documented" ] || fail "$MANUAL gives no ratio for Linux $KERNEL"
	[ $((100 * $(figure ratio_percent))) -ge $((95 * documented)) ] ||
		fail "the ratio is $(figure ratio_percent)%, more than 5% below the documented $documented%"
}

ktap_print_header
ktap_set_plan 5
check "both are measured" measure
check "the ratio is within 5% of the documented one" ratio_is_as_documented
check "a connection takes at most 80 bytes" expect_between bytes "$(figure module_bytes)" 1 80
check "at most 1 MiB is left" \
	expect_between "what is left" "$(figure module_leftover_bytes)" -1048576 1048576
check "no call runs for 2 million instructions" \
	expect_between "the longest call" "$(figure module_longest_call)" 1 2000000
ktap_finished
