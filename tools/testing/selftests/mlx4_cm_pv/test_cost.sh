#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module meets its targets against the C code, which runs in the same boot.
# Instructions are counted, not timed.
#
# suite: test
# guest: --clock count
# timeout: 1200

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

targets_hold() {
	load_standin
	stage cm-bench
	cm-bench run --strict "$MODULES/mlx4_cm_pv.ko" \
		bulk:64000 tracepoint:64000 churn:64000:100 churn:64000:10 neighbour:64000 sparse:64000
}

ktap_print_header
ktap_set_plan 1
check "the targets hold" targets_hold
ktap_finished
