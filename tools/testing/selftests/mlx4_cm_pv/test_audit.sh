#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# 'mlx4-cm-pv audit' on the stand-in device: what it judges, and what it leaves
# behind in tracefs. The card's tests give it real clients.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

TRACING=/sys/kernel/tracing
stage mlx4-cm-pv scenario

start_audit() {
	: >audit.log
	mlx4-cm-pv audit --duration 86400 "$@" >audit.out 2>audit.log &
	audit=$!
	wait_for 600 grep -q . audit.log
	grep -q ^Watching audit.log || fail "$(<audit.log)"
}

# end_audit [SIGNAL]
end_audit() {
	kill -s "${1:-INT}" "$audit"
	wait "$audit"
	cat audit.out
}

expect_nothing_left() {
	expect_eq "the instances" "$(ls "$TRACING/instances")" ''
	expect_eq "the probes" "$(<"$TRACING/kprobe_events")" "${1:-}"
}

expect_verdict() {
	[[ $(tail -n 1 audit.out) == "$1"* ]] || fail "the last line does not begin '$1'"
}

# The audit sees what a MAD became when its handler returns, or else when the driver
# sends it on, which the stand-in never does. So on a kernel such as 6.1 it must not
# guess here, and the card's tests show what it finds.
sees_results() {
	grep -qF 'kernel return probes support' "$TRACING/README"
}

old_connections_are_not_blamed() {
	standin create 0
	connect 1 10
	start_audit
	connect 1 11
	disconnect 1 11
	disconnect 1 10
	send "$EINVAL" out dreq vf=1 local=12 remote=7
	end_audit
	grep -q '^Saw 8 CM messages' audit.out
	grep -q '^Not judged: 1 message' audit.out
	expect_verdict "The module would not have helped"
	expect_eq "what is against the module" "$(sed -n '/: the module$/p' audit.out)" ''
	expect_nothing_left
}

faults_are_found() {
	standin create 0
	start_audit
	connect 1 10
	send 0 in dreq local=8 remote="$pv"
	sleep 35
	send "$EINVAL" out dreq vf=1 local=10 remote=7
	end_audit TERM
	if sees_results; then
		grep -A 1 'function 1: ' audit.out | grep -q 'dropped an outbound DREQ'
		expect_verdict "The module would help: it avoids the 1 fault"
	else
		grep -q '^Not judged: 1 message' audit.out
		expect_verdict "The module would not have helped"
	fi
}

# With the shortest timeouts, the module frees an unanswered REQ's entry after 30 s,
# and the C code after 60 s or never.
the_modules_harm_is_found() {
	standin create 0
	start_audit
	send 0 out req vf=2 local=20 method=1
	send 0 out req vf=1 local=10 timeout=1
	sleep 40
	send 0 in rep local=7 remote="$local_id"
	end_audit
	grep -A 1 'function 2: the module' audit.out | grep -q 'dropped an outbound MAD (malformed)'
	if sees_results; then
		grep -A 1 'function 1: the module' audit.out | grep -q 'freed an entry .* inbound REP'
	fi
	if sees_results && ! c_code_times_handshakes; then
		grep -A 1 'function 1: the C code' audit.out | grep -q 'leaks the entry of an unanswered handshake'
		expect_verdict "The module would help: it avoids the 1 fault"
	else
		expect_verdict "The module would not have helped"
	fi
	tail -n 1 audit.out | grep -q 'may not be safe here'
}

a_full_disk_does_not_cost_the_report() {
	local status=0
	mkdir small
	mount -t tmpfs -o size=8k small small
	standin create 0
	start_audit --pcap small/saved.pcap
	connect 1 1000
	wait_for 60 test -s small/saved.pcap
	cm-traffic open many count=50
	kill -INT "$audit"
	wait "$audit" || status=$?
	expect_eq "the status" "$status" 1
	grep -q '^Saw 153 CM messages' audit.out
	expect_verdict "The module would not have helped"
	grep 'cannot write small/saved.pcap .*No space' audit.log
	expect_eq "the bytes after the last record" $((($(wc -c <small/saved.pcap) - 24) % 322)) 0
	umount small

	expect_failure 'Saw 0 CM messages' sh -c 'mlx4-cm-pv audit --duration 1 --pcap /dev/full >/dev/full'
	expect_nothing_left
}

a_function_over_its_quota_is_named() {
	standin create 0
	echo 'quota = 2' >/etc/mlx4-cm-pv.toml
	start_audit
	cm-traffic open three count=3
	end_audit
	rm /etc/mlx4-cm-pv.toml
	grep -q 'function 1, held 3 connections, more than its quota of 2' audit.out

	load_module quota=1
	mlx4-cm-pv audit --duration 1 | grep 'function 1.* 3 entries, more than its quota of 1'
}

lost_events_are_reported() {
	standin create 0
	start_audit --buffer 8
	kill -STOP "$audit"
	cm-traffic open many count=50
	kill -CONT "$audit"
	end_audit HUP
	grep -E '^Lost [0-9]+ trace events' audit.out
	expect_verdict "The module would not have helped"
}

others_are_left_alone() {
	local probe='p:other/probe mlx4_ib:mlx4_ib_demux_cm_handler'
	echo "$probe" >>"$TRACING/kprobe_events"
	put "$TRACING/options/latency-format" 1
	standin create 0
	start_audit
	expect_failure 'another audit is running' mlx4-cm-pv audit --duration 1
	kill -KILL "$audit"
	wait "$audit" || true
	grep -q mlx4_cm_pv_audit "$TRACING/kprobe_events"
	expect_failure 'cannot write /nonexistent/a.pcap' mlx4-cm-pv audit --pcap /nonexistent/a.pcap
	expect_nothing_left "$probe"

	start_audit
	connect 1 10
	end_audit
	grep -q '^Saw 3 CM messages' audit.out
	mlx4-cm-pv audit --duration 1 >audit.out
	expect_verdict "Cannot say"
	expect_nothing_left "$probe"
	put "$TRACING/options/latency-format" 0
	: >"$TRACING/kprobe_events"
}

captures_with_the_module_loaded() {
	attach
	start_audit --pcap saved.pcap
	connect 1 10
	disconnect 1 10
	connect 2 10
	end_audit
	grep -q '^Saw 8 CM messages' audit.out
	expect_verdict "The module is loaded"
	scenario replay saved.pcap | tee replay.out
	if sees_results; then
		expect_eq "the ends replayed" "$(grep -c '^ok [^#]*$' replay.out)" 3
	else
		expect_eq "the ends with one direction" "$(grep -c '^ok .*only one direction' replay.out)" 4
	fi
}

a_disabled_module_leaves_the_c_code_to_be_judged() {
	attach
	hand_back
	start_audit --json
	connect 1 10
	end_audit
	grep -q '"module_loaded": true' audit.out
	grep -q '"judged_mads": 3' audit.out

	# The C code never sees this connection's end, which is no fault of either.
	start_audit
	connect 1 11
	# On a kernel such as 6.1, the audit waits 10 s for a MAD to be sent.
	sleep 11
	take_over
	sleep 1
	disconnect 1 11
	hand_back
	end_audit
	grep -q '^Nothing was judged while the module was enabled' audit.out
	expect_eq "the findings" "$(sed -En '/: the (C code|module)$/p' audit.out)" ''
}

run_cases old_connections_are_not_blamed faults_are_found the_modules_harm_is_found \
	a_full_disk_does_not_cost_the_report a_function_over_its_quota_is_named lost_events_are_reported \
	others_are_left_alone captures_with_the_module_loaded \
	a_disabled_module_leaves_the_c_code_to_be_judged
