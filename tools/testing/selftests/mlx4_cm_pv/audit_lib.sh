# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# 'mlx4-cm-pv audit' on the ConnectX-3 model, with no module: it must find each
# fault that this kernel's C code has, a MAD that only the module would drop, and
# nothing against either in a clean run.

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/card_lib.sh"

CLIENT=192.0.2.1
UDADDY_PORT=7174
SAVED=/project/build/logs/$CARD_NAME-audit.pcap
REPORT=/project/build/logs/$CARD_NAME-audit.json

start_audit() {
	on pf "start audit mlx4-cm-pv audit --json --duration 3000 --pcap $SAVED &&
		await grep -q ^Watching /tmp/audit"
}

end_audit() {
	on pf 'signal audit INT && finish audit' | sed 1d >"$REPORT"
	jq -r '.findings[], .module_findings[] | "function \(.function): \(.description): \(.peer) \(.service)"' "$REPORT"
	jq -r '.notes[], .verdict' "$REPORT"
	expect_eq "the lost events" "$(jq .lost_events "$REPORT")" 0
}

# findings SERVICE: each as 'FUNCTION PEER KIND MESSAGE'.
findings() {
	jq -r --arg service "$1" '.findings[] | select(.device == "mlx4_0" and .service == $service) |
		"\(.function) \(.peer) \(.kind) \(.message // "-")"' "$REPORT"
}

# expect_finding SERVICE PATTERN
expect_finding() {
	findings "$1" | grep -Ex "$2" || fail "service $1 has no finding '$2', but: $(findings "$1")"
}

expect_no_finding() {
	expect_eq "what was found for service $1" "$(findings "$1")" ''
}

# Prints the verdict on the module, and each finding as 'FUNCTION KIND MESSAGE'.
against_the_module() {
	jq -c '[.module_would_harm, (.module_findings[] | "\(.function) \(.kind) \(.message)")]' "$REPORT"
}

clean_run() {
	local cmtime='env LD_PRELOAD=/project/build/cargo/release/libsleepy_yield.so cmtime -c 30'
	start_audit
	on vf2 "start cmtime $cmtime && await listens_on_tcp"
	on vf1 "timeout 1200 $cmtime -s $SERVER" >/dev/null
	on vf2 finish cmtime >/dev/null
	run_rping >/dev/null
	run_ucmatose >/dev/null
	end_audit
	expect_eq "the result" "$(jq -c '[.findings, .notes, .module_would_help]' "$REPORT")" '[[],[],false]'
	expect_eq "what is against the module" "$(against_the_module)" '[false]'
	# A connection is five MADs, and each passes both handlers.
	expect_between "the MADs judged" "$(jq .judged_mads "$REPORT")" 300 3000
	scenario replay "$SAVED"
}

# A REQ for a GUID of 0 belongs to no function. The C code gives it to the first
# that has no GUID yet, and the module drops it.
req_for_nobody() {
	local reqs
	reqs=$(count_messages "$WIRE" REQ)
	start_audit
	on vf1 'modprobe ib_umad && cm-probe flood 1 1 fe80::'
	wait_for 60 has_more_than "$reqs" REQ
	# The PF takes what the wire brings in order, so it has seen that REQ by the end of this.
	run_rping >/dev/null
	end_audit
	against_the_module | grep -Ex '\[true,"[0-9]+ dropped REQ"\]'
}

# Each fault has a port of its own, so that their waits can overlap.
stage_faults() {
	local mras
	start_audit
	hold_connection 7003

	card_control fault drop RTU
	on vf2 serve no_rtu cm-probe accept "$SERVER:7001"
	on vf1 start no_rtu cm-probe connect "$SERVER:7001" 70
	on vf2 await grep -q ^Established /tmp/no_rtu

	on vf2 serve slow cm-probe accept "$SERVER:7004" --after 70
	on vf2 serve stalled cm-probe accept "$SERVER:7002" --after 3000
	mras=$(count_messages "$WIRE" MRA)
	on vf1 start slow cm-probe connect "$SERVER:7004" 0
	on vf1 start stalled cm-probe connect "$SERVER:7002" 0
	wait_for 60 has_more_than $((mras + 1)) MRA
	card_control faults | grep 'drop RTU: [1-9]'
	card_control heal
	sleep 38
	on vf1 stop stalled

	on vf2 serve rejected cm-probe accept "$SERVER:7005"
	on vf1 cm-probe reject "$SERVER:7005"
	on vf2 serve udaddy udaddy
	on vf1 start udaddy udaddy -s "$SERVER"

	on vf1 await grep -q ^Disconnecting /tmp/no_rtu
	on vf2 await grep -q ^Established /tmp/slow
	sleep 5
	kill_vf1
	end_audit
	expect_eq "whether the module would help" "$(jq .module_would_help "$REPORT")" true
}

# Without a timer for handshakes, the C code keeps these two connections.
found_dropped_rtu() {
	if [ "$times_handshakes" ]; then
		expect_finding 7001 "2 $CLIENT dropped DREQ"
	else
		expect_no_finding 7001
	fi
}

found_slow_server() {
	if [ "$times_handshakes" ]; then
		expect_finding 7004 "1 $SERVER dropped REP"
		expect_finding 7004 "2 $CLIENT wire_id_changed REP"
	else
		expect_no_finding 7004
	fi
}

found_rejected_rep() {
	if [ "$times_handshakes" ]; then
		expect_no_finding 7005
	else
		expect_finding 7005 "1 $SERVER rej_untranslated REJ"
		expect_finding 7005 "1 $SERVER leaked -"
	fi
}

nothing_is_left() {
	expect_eq "the taint flags" "$(on pf cat /proc/sys/kernel/tainted)" "$taint"
	expect_eq "what is left in tracefs" "$(on pf 'cd /sys/kernel/tracing; ls instances; cat kprobe_events')" ''
}

audit_the_card() {
	begin 14
	require "the network comes up" card_start_network
	taint=$(on pf cat /proc/sys/kernel/tainted)
	times_handshakes=$(with_lib pf '! c_code_times_handshakes || echo yes')
	check "the clients' clean runs have no finding, and their capture replays" clean_run
	check "a MAD that only the module would drop" req_for_nobody
	require "the faults are staged" stage_faults
	check "dropped RTU" found_dropped_rtu
	check "timeout REJ" expect_finding 7002 "2 $CLIENT (dropped|misrouted) timeout REJ"
	check "SIDR" expect_finding $UDADDY_PORT "2 $CLIENT (dropped|misrouted) SIDR_REQ"
	check "killed VF" expect_finding 7003 "1 $SERVER leaked -"
	check "a server that accepts after 70 s" found_slow_server
	check "rejected REP" found_rejected_rep
	check "none of those is held against the module" expect_eq "the result" "$(against_the_module)" '[false]'
	check "the kernel is no more tainted, and no probe is left" nothing_is_left
	end
}
