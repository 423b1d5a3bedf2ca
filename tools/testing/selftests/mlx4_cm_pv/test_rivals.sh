#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Another livepatch of the CM's handlers is never bypassed, and never displaces
# the module unnoticed.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

HANDLER=mlx4_ib_multiplex_cm_handler
# What the other patch answers to every MAD.
EDOM=-33

load_patch() {
	insert "$1"
	wait_for 120 holds "/sys/kernel/livepatch/$1/transition" 0
}

an_earlier_patch_refuses_the_load() {
	standin create 0
	load_patch mlx4_cm_rival
	expect_failure "busy" insert mlx4_cm_pv
	expect_log "livepatch mlx4_cm_rival already replaces $HANDLER; remove it first"
	send "$EDOM" out req local=10
}

also_before_mlx4_ib_is_loaded() {
	rmmod mlx4_ib
	load_patch mlx4_cm_rival
	expect_failure "busy" insert mlx4_cm_pv
}

a_later_patch_is_refused() {
	attach
	cm-traffic open live count=10
	expect_failure "busy" insert mlx4_cm_rival
	expect_log "refusing livepatch mlx4_cm_rival, which replaces $HANDLER; unload this module first"
	expect_attrs mlx4_0 state=attached
	close live
	disable_patch mlx4_cm_pv
	load_patch mlx4_cm_rival
}

one_that_gets_past_is_reported() {
	attach
	cm-traffic open live count=10
	load_patch mlx4_cm_stealthy
	send "$EDOM" out req local=10
	expect_attrs mlx4_0 state=displaced
	expect_log "displaced by another livepatch, which knows none of the connections"

	remove_patch mlx4_cm_stealthy
	expect_attrs mlx4_0 state=attached
	close live
}

run_cases an_earlier_patch_refuses_the_load also_before_mlx4_ib_is_loaded \
	a_later_patch_is_refused one_that_gets_past_is_reported
