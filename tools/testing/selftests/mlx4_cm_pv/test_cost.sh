#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A connection costs no more than its targets. Instructions are counted, not timed.
#
# suite: test
# guest: --clock count
# timeout: 1200

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

meets_targets() {
	load_standin
	stage cm-bench
	cm-bench run "$MODULES/mlx4_cm_pv.ko" "$@"
}

ktap_print_header
ktap_set_plan 1
check "all connect, then all disconnect" meets_targets bulk:64000
ktap_finished
