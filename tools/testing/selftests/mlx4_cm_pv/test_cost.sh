#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A connection costs no more than the manual says, and the other targets hold.
# Instructions are counted, not timed.
#
# suite: test
# guest: --clock count
# timeout: 1200

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

MANUAL=$(dirname "$0")/../../../../Documentation/performance.rst
FIGURES=/tmp/cost-figures

# Those of memory, the neighbour and the longest wait, which need no C code.
targets_hold() {
	load_standin
	stage cm-bench
	set -o pipefail
	cm-bench run --strict --alone "$MODULES/mlx4_cm_pv.ko" \
		bulk:64000 churn:64000:100 churn:64000:10 neighbour:64000 sparse:64000 | tee "$FIGURES"
}

# module_figure FILE LABEL: the last plain number in that row.
module_figure() {
	sed -n "/^$2 /{s/ *[0-9]*%.*//; s/.* //; s/,//g; p}" "$1"
}

is_as_documented() {
	local documented percent=115
	documented=$(module_figure "$MANUAL" "$1")
	[ -n "$documented" ] || fail "$MANUAL has no row '$1'"
	if grep -qF "On Linux $(uname -r):" "$MANUAL" &&
		[ "$(modinfo -F rust_build "$MODULES/mlx4_cm_pv.ko")" = native ]; then
		percent=105
	fi
	expect_between "the cost" "$(module_figure "$FIGURES" "$1")" 1 $((documented * percent / 100))
}

ktap_print_header
ktap_set_plan 4
check "the targets hold" targets_hold
check "a life costs what is documented" is_as_documented "All connect, then all disconnect, 64,000"
check "and so it does in a pool" is_as_documented "A pool of 64,000, 100 replaced a second"
check "and in a slow one" is_as_documented "A pool of 64,000, 10 replaced a second"
ktap_finished
