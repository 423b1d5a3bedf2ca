# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Faults that are staged on either kind of link. OUTCOMES has a line for each:
# its name, and its outcome on C code that times handshakes, on C code that does
# not, and on the module.

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

# expect_outcome FAULT OUTCOME: for whichever of the two is serving.
expect_outcome() {
	local expected
	expected=$(awk -F ' *[|] *' -v fault="$1" -v column="$column" '$1 == fault { print $column }' <<<"$OUTCOMES")
	expect_eq "the outcome of '$1'" "$2" "$expected"
	echo "$1: $2"
}

# The C code forgets a connection without an RTU after 60 s.
dropped_rtu() {
	local dreqs outcome="server is told"
	card_control fault drop RTU
	on vf2 serve accept cm-probe accept "$SERVER:7001"
	on vf1 start connect cm-probe connect "$SERVER:7001" 70
	on vf2 await grep -q ^Established /tmp/accept
	dreqs=$(count_messages "$WIRE" DREQ)
	wait_for 200 has_more_than "$dreqs" DREQ
	card_control faults | grep 'drop RTU: [1-9]'
	card_control heal
	with_lib vf2 wait_for 15 grep -q ^Disconnected /tmp/accept || outcome="server is not told"
	on vf2 stop accept
	on vf1 stop connect
	expect_outcome "Dropped RTU" "$outcome"
}

# After the MRA no REQ follows for a minute, and the C code remembers one for 30 s.
timeout_rej() {
	local mras rejs outcome
	mras=$(count_messages "$WIRE" MRA)
	rejs=$(count_messages "$WIRE" REJ)
	on vf2 serve accept cm-probe accept "$SERVER:7002"
	on vf2 signal accept STOP
	on vf1 start connect cm-probe connect "$SERVER:7002" 0
	wait_for 60 has_more_than "$mras" MRA
	sleep 38
	on vf1 stop connect
	wait_for 60 has_more_than "$rejs" REJ
	sleep 3
	# A program gets no event about a request that it has yet to accept.
	on vf2 signal accept CONT
	on vf2 await grep -qe rdma_accept: -e ^Established /tmp/accept
	case $(on vf2 cat /tmp/accept) in
	*Established*) outcome="server accepts nobody" ;;
	*"rdma_accept: Invalid argument"*) outcome="server is told" ;;
	esac
	on vf2 stop accept
	expect_outcome "Timeout REJ" "$outcome"
}

# sidr FAULT on|off
sidr() {
	local requests outcome=fails
	requests=$(count_messages "$WIRE" SIDR_REQ)
	card_control grh "$2"
	on vf2 serve udaddy udaddy
	on vf1 start udaddy udaddy -s "$SERVER"
	# A third try means that two went unanswered.
	wait_for 120 sidr_has_ended $((requests + 2))
	! on vf1 grep -qsx 0 /tmp/udaddy.status || outcome=passes
	on_each 'vf1 vf2' stop udaddy
	card_control grh on
	has_more_than "$requests" SIDR_REQ
	expect_outcome "$1" "udaddy $outcome"
}

sidr_has_ended() {
	on vf1 test -s /tmp/udaddy.status || has_more_than "$1" SIDR_REQ
}

# The C code has no counters, so the module takes its entries over to list them.
killed_vf() {
	local id outcome='entry is freed'
	hold_connection 7003
	id=$(last_id wire wire REQ local)
	kill_vf1
	[ "$server" = module ] || attach
	on pf cat /sys/kernel/debug/mlx4_cm_pv/entries >"$card/entries"
	[ "$server" = module ] || detach
	grep "function=2 .*pv_cm_id=$(last_id wire wire REP local) " "$card/entries"
	! grep "function=1 .*pv_cm_id=$id " "$card/entries" || outcome='entry stays'
	on vf2 stop server7003
	expect_outcome "Killed VF" "$outcome"
}

# connect_to_vf1 on|off...: from vf2, with a GRH or without, before vf1 is rebooted.
connect_to_vf1() {
	local grh port=7004
	for grh; do
		card_control grh "$grh"
		on vf2 rm -f "/tmp/disconnect_$grh"
		on vf1 serve "grh_$grh" cm-probe accept 192.0.2.1:$((port++))
		on vf2 start "grh_$grh" cm-probe connect 192.0.2.1:$((port - 1)) 0 --until "/tmp/disconnect_$grh"
		on vf1 await grep -q ^Established "/tmp/grh_$grh"
	done
}

# rebooted_guest FAULT on|off: the peer disconnects from a guest that has forgotten it.
rebooted_guest() {
	local dreqs outcome
	dreqs=$(count_messages "$WIRE" DREQ)
	on vf2 touch "/tmp/disconnect_$2"
	outcome=$(on vf2 finish "grh_$2" | tail -n 1)
	dreqs=$(($(count_messages "$WIRE" DREQ) - dreqs))
	case $outcome,$dreqs in
	"Disconnected 0,1") outcome="first DREQ answered" ;;
	*) outcome+=" after $dreqs DREQs" ;;
	esac
	expect_outcome "$1" "$outcome"
}

survives_delay_and_duplicates() {
	card_control fault 'duplicate REQ,RTU,DREQ; delay 7s REP at tunnel to 1 count 1; drop REQ at tunnel from 1 count 1'
	run_rping
	card_control faults
	expect_eq "the rules that never struck" "$(card_control faults | grep -c ': 0 of' || true)" 0
	card_control heal
}

# on_both FAULTS: calls that function while the C code serves, then the module.
on_both() {
	server="C code" column=$(with_lib pf 'c_code_times_handshakes && echo 2 || echo 3')
	"$1"
	require "the module attaches" attach
	server=module column=4
	"$1"
}
