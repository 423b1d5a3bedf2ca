#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each function has a quota, and only its own least useful entries make room.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# expect_ids FUNCTION ID...: the function has entries for just these ids.
expect_ids() {
	local function=$1 ids
	shift
	ids=$(sed -n "s/^mlx4_0 function=$function sl_cm_id=\([^ ]*\) .*/\1/p" "$ENTRIES" | sort |
		xargs printf '%d ')
	expect_eq "function $function's list of ids" "$ids" "$* "
}

a_full_function_is_refused_alone() {
	attach quota=4
	cm-traffic open live count=3
	send 0 out req local=10
	send "$ENOMEM" out req local=11
	send "$ENOMEM" out rep local=11 remote=7
	send "$ENOMEM" out sidr_req local=11
	# A resend needs no new entry.
	send 0 out req local=10
	expect_attrs mlx4_0 functions/1/drops/over_quota=3 counters/evicted=0
	cm-traffic open neighbour count=4 vf=2 until=drep
	send "$ENOMEM" out req local=11
	expect_mapped neighbour 4
	close live
}

eviction_takes_closing_then_sidr_then_presumed() {
	local id
	attach quota=7
	connect 1 1
	for id in 3 2; do
		send 0 out rep local="$id" remote="$id"
		sleep 10
	done
	sleep 120
	for id in 5 4; do
		send 0 out sidr_req local="$id"
		sleep 6
	done
	for id in 7 6; do
		connect 1 "$id"
		disconnect 1 "$id"
		sleep 6
	done
	expect_attrs mlx4_0 entries/presumed=2 entries/sidr=2 entries/closing=2

	send 0 out req local=11
	expect_ids 1 1 2 3 4 5 6 11
	send 0 out req local=12
	expect_ids 1 1 2 3 4 5 11 12
	send 0 out req local=13
	expect_ids 1 1 2 3 4 11 12 13
	send 0 out req local=14
	expect_ids 1 1 2 3 11 12 13 14
	send 0 out req local=15
	expect_ids 1 1 2 11 12 13 14 15
	send 0 out req local=16
	expect_ids 1 1 11 12 13 14 15 16
	send "$ENOMEM" out req local=17
	expect_attrs mlx4_0 counters/evicted=6 functions/1/counters/evicted=6 entries/peak=7
}

lowering_a_quota_ends_no_connection() {
	attach
	cm-traffic open live count=20 vf=1-2
	put "$PARAMETERS/quota" 1
	put "$CM_PV/functions/2/quota" 2
	send "$ENOMEM" out req vf=1 local=100
	send "$ENOMEM" out req vf=2 local=100
	sleep 1300
	expect_attrs mlx4_0 entries/established=20
	close live
}

an_override_holds_for_one_function() {
	attach quota=2
	put "$CM_PV/functions/0/quota" 5
	put "$PARAMETERS/quota" 3
	expect_attrs mlx4_0 functions/0/quota=5 functions/1/quota=3
	cm-traffic open host count=5 vf=0
	cm-traffic open guest count=3 vf=1
	send "$ENOMEM" out req vf=0 local=100
	send "$ENOMEM" out req vf=1 local=100

	put "$PARAMETERS/quota" 6
	send "$ENOMEM" out req vf=0 local=100
	put "$CM_PV/functions/0/quota" default
	expect_attrs mlx4_0 functions/0/quota=6
	send 0 out req vf=0 local=100
}

inherited_entries_are_outside_the_quota() {
	standin create 0
	cm-traffic open old count=10
	load_module quota=2
	cm-traffic open new count=2 first=100
	send "$ENOMEM" out req local=200
	expect_attrs mlx4_0 entries/inherited=10 entries/total=12
	close old
	close new
}

run_cases a_full_function_is_refused_alone eviction_takes_closing_then_sidr_then_presumed \
	lowering_a_quota_ends_no_connection an_override_holds_for_one_function \
	inherited_entries_are_outside_the_quota
