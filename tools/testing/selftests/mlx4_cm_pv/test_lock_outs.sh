#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Under the default settings the quota refuses no connection, and ends none that has its own QP.
#
# suite: long
# guest: --clock skip
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# open_with_qps SET FIRST COUNT: connections of function 1 with these ids, each with a new QP.
open_with_qps() {
	standin create-qp 0 1 "$(qpn 1 "$2")" "$3"
	cm-traffic open "$1" first="$2" count="$3"
}

# lose_qps FIRST COUNT: they end, and no DREQ reaches the map.
lose_qps() {
	standin destroy-qp 0 1 "$(qpn 1 "$1")" "$2"
}

# The most that anyone has reported on one function.
the_largest_function_is_served() {
	put "$STANDIN/max_qps" 130810
	attach
	open_with_qps live 1 130810
	close live
}

ends_that_are_not_seen_lock_nobody_out() {
	local first
	put "$STANDIN/max_qps" 107813
	attach
	open_with_qps live 1 50000
	for ((first = 100000; first < 400000; first += 10000)); do
		open_with_qps passing "$first" 10000
		lose_qps "$first" 10000
	done
	expect_attrs mlx4_0 functions/1/live=50000 entries/peak="$(<"$CM_PV/functions/1/quota")"
	close live
}

a_full_function_reboots_between_two_modules() {
	attach
	open_with_qps former 1 65536
	hand_back
	cat "$CM_PV/saved" >records
	unload_module
	lose_qps 1 65536
	standin reset 0 1
	load_module
	cat records >"$CM_PV/saved"
	expect_attrs mlx4_0 entries/established=65536
	open_with_qps live 100000 60000
	close live
}

inherited_connections_are_made_again() {
	put "$STANDIN/max_qps" 107813
	standin create 0
	open_with_qps former 1 100000
	load_module
	close former
	lose_qps 1 100000
	open_with_qps live 200000 100000
	close live
}

run_cases the_largest_function_is_served ends_that_are_not_seen_lock_nobody_out \
	a_full_function_reboots_between_two_modules inherited_connections_are_made_again
