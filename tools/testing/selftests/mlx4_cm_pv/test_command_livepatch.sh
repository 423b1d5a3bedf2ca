#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# mlx4-cm-pv names a livepatch that conflicts with the module, whichever came first.
#
# suite: test
# guest: --clock skip
# needs: CONFIG_LIVEPATCH

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/command_lib.sh
. "$(dirname "$0")/command_lib.sh"

require_livepatch

check_sees_other_livepatches() {
	local check=(check --module "$STAGE/mlx4_cm_pv.ko")
	standin create 0 master 2
	says 0 "${check[@]}"
	said "ok +mlx4_ib +the module was built for the running one"
	load_patch mlx4_cm_rival
	says 1 "${check[@]}"
	mark_log
	load 1
	said ".*mlx4_cm_rival replaces mlx4_ib_multiplex_cm_handler, so the module cannot hook it.*"
	expect_log
	remove_patch mlx4_cm_rival

	load 0
	says 0 check
	expect_failure "busy" insert mlx4_cm_rival
	says 1 check
	says 0 status
	said "the kernel refused the livepatch mlx4_cm_rival, since the module hooks mlx4_ib_multiplex_cm_handler.*" \
		"mlx4_0: served by the module"
	says 0 metrics
	said "mlx4_cm_pv_healthy 0" "mlx4_cm_pv_conflicting_livepatches 1"

	hand_back
	load_patch mlx4_cm_rival
	load 1
	said ".*mlx4_cm_rival replaces mlx4_ib_multiplex_cm_handler.*"
	remove_patch mlx4_cm_rival
	load 0
	says 0 check
}

run_cases check_sees_other_livepatches
