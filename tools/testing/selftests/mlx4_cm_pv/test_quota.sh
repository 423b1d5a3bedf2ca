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

# opens STATUS MESSAGE FUNCTION ID [KEY=VALUE...]: the first message of a connection with its own QP.
opens() {
	send "$1" out "$2" vf="$3" local="$4" qpn="$(qpn "$3" "$4")" "${@:5}"
}

# attach_with_qps [PARAMETER...]: functions 0 to 2 hold the QPs of all ids up to 200.
attach_with_qps() {
	attach "$@"
	hold_qps 0 200
	hold_qps 1 200
	hold_qps 2 200
}

a_full_function_is_refused_alone() {
	attach_with_qps quota=4
	cm-traffic open live count=3
	opens 0 req 1 10
	opens "$ENOMEM" req 1 11
	opens "$ENOMEM" rep 1 11 remote=7
	send "$ENOMEM" out sidr_req local=11
	# A resend needs no new entry.
	opens 0 req 1 10
	expect_attrs mlx4_0 functions/1/drops/over_quota=3 counters/evicted=0 functions/1/live=4
	cm-traffic open neighbour count=4 vf=2 until=drep
	opens "$ENOMEM" req 1 11
	expect_mapped neighbour 4
	close live
}

an_entry_whose_qp_is_gone_makes_way() {
	attach_with_qps quota=3
	cm-traffic open live count=2
	cm-traffic open killed first=3
	standin destroy-qp 0 1 "$(qpn 1 3)"
	expect_eq "the list's QPs" "$(sort "$ENTRIES" | grep -o 'qp=.*' | xargs)" "qp=held qp=held qp=gone"
	expect_attrs mlx4_0 qp_lookup=1 functions/1/live=2
	# Nor does the number count once a neighbour has it.
	standin create-qp 0 2 "$(qpn 1 3)"
	opens 0 req 1 10
	expect_ids 1 1 2 10
	opens "$ENOMEM" req 1 11
	close live
}

eviction_takes_closing_then_sidr_then_presumed() {
	local id
	attach_with_qps quota=7
	connect 1 1 qpn="$(qpn 1 1)"
	for id in 3 2; do
		opens 0 rep 1 "$id" remote="$id"
		sleep 10
	done
	sleep 120
	for id in 5 4; do
		send 0 out sidr_req local="$id"
		sleep 6
	done
	for id in 7 6; do
		connect 1 "$id" qpn="$(qpn 1 "$id")"
		disconnect 1 "$id"
		sleep 6
	done
	expect_attrs mlx4_0 entries/presumed=2 entries/sidr=2 entries/closing=2

	opens 0 req 1 11
	expect_ids 1 1 2 3 4 5 6 11
	opens 0 req 1 12
	expect_ids 1 1 2 3 4 5 11 12
	opens 0 req 1 13
	expect_ids 1 1 2 3 4 11 12 13
	opens 0 req 1 14
	expect_ids 1 1 2 3 11 12 13 14
	opens 0 req 1 15
	expect_ids 1 1 2 11 12 13 14 15
	opens 0 req 1 16
	expect_ids 1 1 11 12 13 14 15 16
	opens "$ENOMEM" req 1 17
	expect_attrs mlx4_0 counters/evicted=6 functions/1/counters/evicted=6 entries/peak=7
}

lowering_a_quota_ends_no_connection() {
	attach_with_qps
	cm-traffic open live count=20 vf=1-2
	put "$PARAMETERS/quota" 1
	put "$CM_PV/functions/2/quota" 2
	opens "$ENOMEM" req 1 100
	opens "$ENOMEM" req 2 100
	sleep 1300
	expect_attrs mlx4_0 entries/established=20
	close live
}

an_override_holds_for_one_function() {
	attach_with_qps quota=2
	put "$CM_PV/functions/0/quota" 5
	put "$PARAMETERS/quota" 3
	expect_attrs mlx4_0 functions/0/quota=5 functions/1/quota=3
	cm-traffic open host count=5 vf=0
	cm-traffic open guest count=3 vf=1
	opens "$ENOMEM" req 0 100
	opens "$ENOMEM" req 1 100

	put "$PARAMETERS/quota" 6
	opens "$ENOMEM" req 0 100
	put "$CM_PV/functions/0/quota" default
	expect_attrs mlx4_0 functions/0/quota=6
	opens 0 req 0 100
}

inherited_entries_are_outside_the_quota() {
	standin create 0
	hold_qps 1 200
	cm-traffic open old count=10
	load_module quota=2
	cm-traffic open new count=2 first=100
	opens "$ENOMEM" req 1 200
	expect_attrs mlx4_0 entries/inherited=10 entries/total=12
	close old
	close new
}

run_cases a_full_function_is_refused_alone an_entry_whose_qp_is_gone_makes_way \
	eviction_takes_closing_then_sidr_then_presumed \
	lowering_a_quota_ends_no_connection an_override_holds_for_one_function \
	inherited_entries_are_outside_the_quota
