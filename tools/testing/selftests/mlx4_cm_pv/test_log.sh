#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the module logs, and that nobody can make it log much.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

ordinary_traffic_is_silent() {
	attach
	cm-traffic open all count=100 vf=0-9 until=drep
	send 0 out sidr_req local=500
	send 0 in sidr_rep remote="$local_id"
	sleep 120
	expect_eq "the kernel's log" "$(read_log | grep -E 'mlx4|SIDR' || true)" ""
}

a_drop_names_the_message_and_the_cause() {
	attach quota=1
	send "$EINVAL" out dreq local=10 remote=7
	send "$ENOENT" in rep local=7 remote=11
	send "$ENOENT" in req local=7 vf=100
	send "$EINVAL" out rtu vf=2 local=10 remote=7 method=1
	# Without its QP, the entry would be given up for the next one.
	hold_qps 3 1
	connect 3 10 qpn="$(qpn 3 1)"
	send "$ENOMEM" out req vf=3 local=11
	expect_log \
		"mlx4_0: dropped outbound DREQ (function 1, local 0x0000000a, remote 0x00000007): unknown id" \
		"mlx4_0: dropped inbound REP (local 0x00000007, remote 0x0000000b): unknown id" \
		"mlx4_0: dropped inbound REQ (local 0x00000007, remote 0x00000000): unknown gid" \
		"mlx4_0: dropped outbound MAD (function 2, local 0x0000000a, remote 0x00000007): malformed" \
		"mlx4_0: dropped outbound REQ (function 3, local 0x0000000b, remote 0x00000000): over quota"
}

drops_are_rate_limited_but_all_counted() {
	attach
	cm-traffic open lost count=1000
	standin reprobe 0
	mark_log
	expect_mapped lost 0
	expect_attrs mlx4_0 drops/unknown_id=2000
	expect_between "the number of lines" "$(count_log dropped)" 1 20

	sleep 60
	mark_log
	send "$EINVAL" out dreq local=10 remote=7
	expect_eq "the number of lines after a pause" "$(count_log "dropped outbound DREQ")" 1
}

debug_tells_each_entry_made_and_freed() {
	local first
	attach
	put "$PARAMETERS/debug" 1
	put "$PARAMETERS/quota" 1
	send 0 out sidr_req local=9
	first=$local_id
	connect 1 10
	expect_eq "the log" "$(module_log | sort)" "$(
		echo "mlx4_0: function 1: freed 0x00000009 -> $first (evicted)"
		echo "mlx4_0: function 1: made 0x00000009 -> $first (sidr)"
		echo "mlx4_0: function 1: made 0x0000000a -> $pv (req_sent)"
	)"

	mark_log
	standin reset 0 1
	wait_for 10 holds "$CM_PV/entries/total" 0
	expect_log "mlx4_0: function 1: freed 0x0000000a -> $pv (reset)"

	send 0 out rep vf=2 local=11 remote=7
	put "$CM_PV/functions/2/flush" 1
	expect_log "mlx4_0: function 2: made 0x0000000b -> $local_id (rep_sent)" \
		"mlx4_0: function 2: freed 0x0000000b -> $local_id (flushed)"

	put "$PARAMETERS/debug" 0
	connect 1 12
	expect_log
}

attach_and_detach_are_told() {
	standin create 0
	cm-traffic open old count=3
	load_module
	expect_log "mlx4_0: attached, took over 3 entries"
	cm-traffic open new count=2 vf=2
	unload_module
	expect_log "mlx4_0: detached, handed back 5 entries"
}

run_cases ordinary_traffic_is_silent a_drop_names_the_message_and_the_cause \
	drops_are_rate_limited_but_all_counted debug_tells_each_entry_made_and_freed \
	attach_and_detach_are_told
