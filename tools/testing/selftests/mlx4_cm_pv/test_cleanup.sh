#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Delayed work frees entries in time, with no further MAD to prompt it.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# expect_freed_after LEAST MOST REASON: only the log is read while waiting, and
# its time stamps tell how long the work took from the latest mark.
expect_freed_after() {
	local seconds
	sleep $(($2 + 10))
	seconds=$(dmesg | awk -F '[][]' -v mark="$log_mark" '
		index($0, mark) { start = $2 }
		start && /mlx4_cm_pv: .*: freed/ { print int($2 - start) }')
	expect_log "mlx4_0: function 1: freed 0x0000000a -> $pv ($3)"
	expect_between "the hold in seconds" "$seconds" "$1" "$2"
	expect_attrs mlx4_0 entries/total=0 counters/expired=1
	expect_eq "the list of entries" "$(<"$ENTRIES")" ""
	send "$EINVAL" out dreq local=10 remote=7
	send 0 in dreq local=7 remote="$pv"
	expect_eq "the late DREQ's remote id" "$remote_id" "$pv"
	expect_attrs mlx4_0 counters/unknown_dreqs=1
}

after_a_received_rej() {
	attach debug=1
	send 0 out req local=10
	pv=$local_id
	mark_log
	send 0 in rej remote="$pv" about=0
	expect_attrs mlx4_0 entries/closing=1
	expect_freed_after 30 35 rejected
}

after_a_sent_rej() {
	attach debug=1
	send 0 in req local=7
	send 0 out rep local=10 remote=7
	pv=$local_id
	mark_log
	send 0 out rej local=10 remote=7
	expect_freed_after 30 35 rejected
}

after_a_dreq_and_its_drep() {
	attach debug=1
	connect 1 10
	mark_log
	disconnect 1 10
	expect_freed_after 30 36 disconnected
}

# With rdma_cm's timeouts, a message may be resent for 108 s.
after_an_unanswered_dreq() {
	attach debug=1
	connect 1 10
	mark_log
	send 0 in dreq local=7 remote="$pv"
	expect_freed_after 108 113 disconnected
}

after_an_unanswered_req() {
	attach debug=1
	send 0 out req local=10
	pv=$local_id
	mark_log
	expect_freed_after 107 113 "timed out"
}

# The work is already waiting for the REQ's much later deadline.
after_a_rej_with_a_later_deadline_pending() {
	attach debug=1
	send 0 out req vf=2 local=11 timeout=26
	connect 1 10
	sleep 10
	mark_log
	send 0 out rej local=10 remote=7
	sleep 36
	expect_log "mlx4_0: function 1: freed 0x0000000a -> $pv (rejected)"
	expect_attrs mlx4_0 entries/total=1 entries/req_sent=1
}

request_records_expire() {
	attach
	cm-traffic open asked count=100 role=passive until=req
	sleep 100
	expect_attrs mlx4_0 requests=100
	sleep 15
	expect_attrs mlx4_0 requests=0
}

established_connections_stay() {
	attach
	cm-traffic open live count=100 vf=0-9
	cm-traffic open ended count=3000 vf=0-9 first=1000 until=drep
	sleep 1300
	expect_attrs mlx4_0 entries/total=100 entries/established=100 counters/expired=3000
	expect_mapped ended 0
	close live
}

a_reset_frees_that_function_only() {
	attach
	standin create 1
	cm-traffic open victim count=300 vf=2
	cm-traffic open neighbours count=300 vf=3-5
	cm-traffic open namesake count=300 vf=2 device=1
	standin reset 0 2
	wait_for 10 holds "$CM_PV/entries/total" 300
	expect_attrs mlx4_0 counters/reset=300 functions/2/counters/reset=300
	expect_mapped victim 0
	# The next guest picks the same ids.
	cm-traffic open successor count=300 vf=2
	sleep 10
	close successor
	close neighbours
	close namesake device=1
}

# An FLR event may carry any number.
a_reset_of_no_function_frees_nothing() {
	local function
	attach
	cm-traffic open live count=130 vf=0-64
	for function in -1 127 128 256 257 65537 2147483647; do
		standin reset 0 "$function"
	done
	sleep 10
	expect_attrs mlx4_0 entries/total=130 counters/reset=0
	close live
}

run_cases after_a_received_rej after_a_sent_rej after_a_dreq_and_its_drep \
	after_an_unanswered_dreq after_an_unanswered_req \
	after_a_rej_with_a_later_deadline_pending request_records_expire \
	established_connections_stay a_reset_frees_that_function_only \
	a_reset_of_no_function_frees_nothing
