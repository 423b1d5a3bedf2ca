#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A vendor's livepatches come and go beside the module. Of the module and a patch
# of a function that it hooks, the kernel refuses whichever comes second.
#
# suite: test debug
# guest: --clock skip
# needs: CONFIG_LIVEPATCH

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

require_livepatch

HANDLER=mlx4_ib_multiplex_cm_handler
# What the other patch answers to every MAD.
EDOM=-33
CONFLICT="cannot hook $HANDLER: a livepatch replaces it, or ftrace is disabled"

cumulative_patches_come_and_go() {
	attach
	cm-traffic open live count=100 vf=1-4
	load_patch mlx4_cm_cumulative
	holds /proc/version mlx4_cm_cumulative || fail "the first patch is not in force"
	cm-traffic open later count=100 vf=5-8
	load_patch mlx4_cm_successor
	holds /proc/version mlx4_cm_successor || fail "the second patch is not in force"
	remove_patch mlx4_cm_cumulative
	remove_patch mlx4_cm_successor
	expect_attrs mlx4_0 state=attached entries/established=200
	expect_c_entries 0
	expect_log
	close live
	close later
}

the_module_comes_and_goes_under_one() {
	standin create 0
	cm-traffic open live count=10
	load_patch mlx4_cm_cumulative
	load_module
	expect_attrs mlx4_0 state=attached entries/total=10
	unload_module
	holds /proc/version mlx4_cm_cumulative || fail "the patch is no longer in force"
	close live
}

an_earlier_patch_refuses_the_load() {
	standin create 0
	load_patch mlx4_cm_rival
	expect_failure "busy" insert mlx4_cm_pv
	expect_log "$CONFLICT"
	send "$EDOM" out req local=10
}

a_later_patch_is_refused() {
	attach
	cm-traffic open live count=10
	expect_failure "busy" insert mlx4_cm_rival
	expect_attrs mlx4_0 state=attached
	close live
}

the_switch_makes_way_for_it() {
	attach
	cm-traffic open live count=10
	hand_back
	load_patch mlx4_cm_rival
	mark_log
	expect_failure "busy" take_over
	expect_log "$CONFLICT"
	expect_attrs mlx4_0 state=conflict
	remove_patch mlx4_cm_rival
	take_over
	expect_attrs mlx4_0 state=attached entries/established=10
	close live
}

a_patch_that_waits_for_mlx4_ib_comes_first() {
	rmmod mlx4_ib
	load_module
	load_patch mlx4_cm_rival
	modprobe mlx4_ib
	standin create 0
	expect_attrs mlx4_0 state=conflict
	send "$EDOM" out req local=10
	remove_patch mlx4_cm_rival
	take_over
	expect_attrs mlx4_0 state=attached
}

# Newer kernels refuse this in any case.
ftrace_cannot_be_switched_off_under_it() {
	attach
	cm-traffic open live count=10
	expect_failure "busy|not supported" put /proc/sys/kernel/ftrace_enabled 0
	close live
}

run_cases cumulative_patches_come_and_go the_module_comes_and_goes_under_one \
	an_earlier_patch_refuses_the_load a_later_patch_is_refused the_switch_makes_way_for_it \
	a_patch_that_waits_for_mlx4_ib_comes_first ftrace_cannot_be_switched_off_under_it
