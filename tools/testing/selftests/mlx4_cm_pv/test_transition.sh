#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Connections outlive livepatch transitions that stall or are reversed.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# open_stages SET FUNCTION [KEY=VALUE...]: ten connections at each stage of life.
open_stages() {
	cm-traffic open "$1" vf="$2" count=50 until=each "${@:3}"
}

# The stalled thread runs the code from before the transition and every other
# task the code from after it. Each ends connections that the other began.
traffic_in_transition() {
	sleep 3
	open_stages old 3 stalled=yes
	open_stages new 4
	close old
	close new stalled=yes
	close early
	open_stages late-old 5 stalled=yes
	open_stages late-new 6
	holds "$PATCH/transition" 1 || fail "the transition did not stall"
}

# Whoever serves in the end must know them all, and free them all.
finish_traffic() {
	close spanning
	close late-old
	close late-new
	sleep 120
	expect_c_entries 0
	[ ! -e "$CM_PV" ] || expect_attrs mlx4_0 state=attached entries/total=0
	expect_eq "the number of drops logged" "$(count_log dropped)" 0
}

begin_attach() {
	standin create 0
	open_stages early 1
	open_stages spanning 2
	standin stall
	insert mlx4_cm_pv
}

begin_detach() {
	attach
	open_stages early 1
	open_stages spanning 2
	standin stall
	put "$PATCH/enabled" 0
}

stalled_attach() {
	begin_attach
	traffic_in_transition
	expect_attrs mlx4_0 state=detached
	standin resume
	wait_for_transition
	expect_c_entries 0
	finish_traffic
}

reversed_attach() {
	begin_attach
	traffic_in_transition
	unload_module
	expect_log
	finish_traffic
}

stalled_detach() {
	begin_detach
	traffic_in_transition
	expect_attrs mlx4_0 state=detached
	standin resume
	unload_module
	finish_traffic
}

reversed_detach() {
	begin_detach
	traffic_in_transition
	put "$PATCH/enabled" 1
	wait_for_transition
	expect_c_entries 0
	finish_traffic
}

a_reversed_detach_keeps_overrides() {
	attach
	put "$CM_PV/functions/1/quota" 7
	standin stall
	put "$PATCH/enabled" 0
	put "$PATCH/enabled" 1
	wait_for_transition
	put "$PARAMETERS/quota" 9
	expect_attrs mlx4_0 state=attached functions/1/quota=7 functions/2/quota=9
}

devices_come_and_go_in_a_stalled_attach() {
	standin create 0
	standin stall
	insert mlx4_cm_pv
	standin create 1
	cm-traffic open live count=10 device=1
	standin destroy 0
	standin resume
	wait_for_transition
	expect_attrs mlx4_1 state=attached entries/total=10
	close live device=1
}

devices_come_and_go_in_a_stalled_detach() {
	begin_detach
	standin create 1
	cm-traffic open live count=10 device=1
	standin destroy 0
	standin resume
	unload_module
	close live device=1
}

a_cumulative_patch_is_refused_until_detach() {
	attach
	cm-traffic open live count=10
	expect_failure "Invalid parameters" insert mlx4_cm_cumulative
	read_log | grep -q "mlx4_cm_cumulative.*not compatible" || fail "the log gives no cause"
	expect_attrs mlx4_0 state=attached entries/established=10

	unload_module
	insert mlx4_cm_cumulative
	wait_for 120 holds /sys/kernel/livepatch/mlx4_cm_cumulative/transition 0
	load_module
	expect_attrs mlx4_0 state=attached entries/total=10
	holds /sys/kernel/livepatch/mlx4_cm_cumulative/enabled 1 || fail "it was displaced"
	close live
}

# 7.2's C code has no timer on a handshake, so it looks like a live connection.
an_inherited_handshake_keeps_its_deadline() {
	standin create 0
	cm-traffic open abandoned count=10 role=active until=req
	load_module
	sleep 55
	expect_mapped abandoned 10
	sleep 120
	if c_code_times_handshakes; then
		expect_mapped abandoned 0
	else
		expect_mapped abandoned 10
	fi
}

run_cases stalled_attach reversed_attach stalled_detach reversed_detach \
	a_reversed_detach_keeps_overrides \
	devices_come_and_go_in_a_stalled_attach devices_come_and_go_in_a_stalled_detach \
	a_cumulative_patch_is_refused_until_detach an_inherited_handshake_keeps_its_deadline
