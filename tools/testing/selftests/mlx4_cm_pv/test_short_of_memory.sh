#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With memory really taken, a hand-over neither waits for reclaim nor has anything killed.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/memory_lib.sh
. "$(dirname "$0")/memory_lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

CONNECTIONS=60000

preload fallocate mount umount

add_file() {
	fallocate -l "$1" "hog/$((++files))"
}

# hog BYTES: leaves so many available. Nothing can reclaim a tmpfs here.
hog() {
	mkdir -p hog
	mount -t tmpfs -o size=100% hog hog
	trap 'umount hog' EXIT
	leave_available "$1" add_file
}

a_take_over_is_refused_with_the_figure() {
	local needed
	load_module
	hand_back
	standin create 0
	cm-traffic open live vf=1-4 count="$CONNECTIONS" role=active
	hog $((6 * MIB))
	take_over
	expect_attrs mlx4_0 state=out-of-memory
	needed=$(<"$CM_PV/memory_needed")
	expect_between "the memory needed" "$needed" $((13 * MIB)) $((16 * MIB))
	expect_eq "the lines with the figure" "$(count_log "needs $(((needed + 1023) / 1024)) KiB")" 1
	expect_c_entries "$CONNECTIONS"
	expect_nobody_killed
	standin destroy 0
}

a_forced_hand_back_stops_short() {
	local kept
	# The closed connections must outlast the taking of memory, in which the clock can leap.
	attach min_hold=1200
	cm-traffic open closing vf=5 count=5000 role=active until=drep
	cm-traffic open live vf=1-4 count="$CONNECTIONS" role=active
	hog $((12 * MIB))
	expect_attrs mlx4_0 entries/total=$((CONNECTIONS + 5000))
	hand_back
	rm hog/*
	kept=$(standin c-entries 0)
	expect_between "the number handed back" "$kept" 1000 $((CONNECTIONS - 1))
	expect_attrs mlx4_0 lost=$((CONNECTIONS + 5000 - kept))
	expect_eq "the lines about it" "$(count_log "take back $((CONNECTIONS + 5000 - kept)) entries")" 1
	expect_mapped closing 0
	expect_nobody_killed
	standin destroy 0
}

the_figure_is_enough_for_a_hand_back() {
	local needed
	attach
	cm-traffic open live vf=1-4 count="$CONNECTIONS" role=active
	needed=$(<"$CM_PV/memory_needed")
	expect_between "the memory needed" "$needed" $((18 * MIB)) $((21 * MIB))
	hog $((needed + 2 * MIB))
	hand_back
	expect_attrs mlx4_0 lost=0
	expect_c_entries "$CONNECTIONS"
	expect_nobody_killed
	standin destroy 0
}

run_cases a_take_over_is_refused_with_the_figure a_forced_hand_back_stops_short \
	the_figure_is_enough_for_a_hand_back
