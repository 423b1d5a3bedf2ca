#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# MADs that ib_cm would not send, or would ignore, harm no connection.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

list_entries() {
	sed 's/ age=[0-9]*//' "$ENTRIES"
}

# cm-traffic fails if one of them passes or is changed.
malformed_mads_are_dropped_unmodified() {
	local before infiniband roce
	attach
	cm-traffic open live count=2
	before=$(list_entries)
	infiniband=$(cm-traffic malformed live)
	roce=$(cm-traffic malformed live link=roce port=2)
	expect_attrs mlx4_0 drops/malformed=$((infiniband + roce)) requests=0
	sleep 1300
	expect_eq "the list of entries" "$(list_entries)" "$before"
	close live
}

ignored_mads_change_no_state() {
	local before
	attach
	connect 1 10
	before=$(list_entries)
	send 0 in dreq local=8 remote="$pv"
	send 0 in drep local=7 remote="$pv"
	send 0 in rej local=8 remote="$pv"
	send 0 in rej local=7 remote="$pv" about=0
	send 0 in rep local=8 remote="$pv"
	send 0 in mra local=7 remote="$pv" about=3
	send 0 out rej local=10 remote=8 about=0
	send "$EINVAL" out rej vf=2 local="$pv" remote=7
	expect_eq "the list of entries" "$(list_entries)" "$before"
}

# mlx4_ib allows 128 functions, whatever the number of VFs.
a_function_beyond_the_vfs_does_no_harm() {
	attach
	cm-traffic open beyond count=2 vf=127 role=active until=drep
	send "$EINVAL" out req vf=128 local=10
	send "$EINVAL" out req vf=255 local=10
	sleep 40
	expect_attrs mlx4_0 entries/total=0
}

noise_harms_no_neighbour() {
	attach min_hold=1 quota=40
	cm-traffic open live count=40 vf=1
	start infiniband noise vf=2-3
	start roce noise vf=2-3 link=roce port=2 seed=2
	sleep 3
	stop infiniband roce
	expect_attrs mlx4_0 functions/1/entries/established=40
	expect_between "function 2's peak" "$(<"$CM_PV/functions/2/entries/peak")" 1 40
	close live
}

run_cases malformed_mads_are_dropped_unmodified ignored_mads_change_no_state \
	a_function_beyond_the_vfs_does_no_harm noise_harms_no_neighbour
