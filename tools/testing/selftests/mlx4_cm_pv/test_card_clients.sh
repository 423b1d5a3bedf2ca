#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's clients between two VFs of the ConnectX-3 model: on the C code,
# which tests the model, and then on the module.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

TRACING=/sys/kernel/tracing

distinct_guids() {
	expect_eq "the number of GIDs" "$(for guest in pf vf1 vf2; do gid_of "$guest"; done | sort -u | wc -l)" 3
	on_each 'pf vf1 vf2' 'ibv_devinfo | grep PORT_ACTIVE'
	on_each 'vf1 vf2' 'dmesg | grep "operating in qp1 tunnel mode"'
}

# Before there is IPoIB. Each of the five MADs passes each handler once.
connect_by_gid() {
	local gid handler
	gid=$(gid_of vf2)
	on_each 'vf1 vf2' modprobe rdma_ucm
	for handler in multiplex demux; do
		on pf "echo p:card/$handler mlx4_ib:mlx4_ib_${handler}_cm_handler >>$TRACING/kprobe_events"
	done
	on pf "echo 1 >$TRACING/events/card/enable"
	# rdma(8) does not list such a listener, so the client tries until it is there.
	on vf2 start ucmatose ucmatose -f gid -P ib -b "$gid" -C 0
	on vf1 await timeout 200 ucmatose -f gid -P ib -s "$gid" -C 0
	on vf2 finish ucmatose
	on pf "echo 0 >$TRACING/events/card/enable"
	for handler in multiplex demux; do
		expect_between "calls of $handler" "$(on pf grep -c "' $handler: '" "$TRACING/trace")" 5 50
	done
	on pf ": >$TRACING/kprobe_events"
	ids_were_translated
}

run_ping() {
	card_start_ipoib
	on vf1 ping -c 3 -w 60 -s 5000 "$SERVER"
}

# over_tcp NAME CLIENT_ARGUMENTS COMMAND...: a pair that first meets over IPoIB.
over_tcp() {
	on vf2 "start $1 ${*:3} && await listens_on_tcp"
	on vf1 timeout 1200 "${@:3}" "$2"
	on vf2 finish "$1"
}

run_pingpongs() {
	local kind
	for kind in rc ud srq; do
		over_tcp pingpong "$SERVER" "ibv_${kind}_pingpong" --iters 50 --events --chk
	done
}

# run_cmtime CONNECTIONS
run_cmtime() {
	local before
	before=$(count_messages "$WIRE" RTU)
	over_tcp cmtime "-s $SERVER" env LD_PRELOAD=/project/build/cargo/release/libsleepy_yield.so cmtime -c "$1"
	has_more_than $((before + $1 - 1)) RTU
}

# The handler alone then knows which VF a MAD is for.
without_grh() {
	card_control grh off
	run_rping
	card_control grh on
	ids_were_translated
}

wireshark_agrees() {
	local file decoded
	for file in "$WIRE" "$TUNNELS"; do
		decoded=$(tshark -r "$file" -Y infiniband.cm.req -T fields -e infiniband.cm.req)
		expect_eq "the REQs in $file" "$decoded" "$(cm-probe list "$file" | awk '$3 == "REQ" { print $4 }')"
		[ -n "$decoded" ] || fail "$file has no REQ"
		# Wireshark takes the service id of a connection by GID for that of SDP.
		expect_eq "the malformed packets in $file" \
			"$(tshark -r "$file" --disable-protocol infiniband_sdp -Y _ws.malformed)" ''
	done
}

# The C code's entries go first, so that only the module's own are counted.
attach_afresh() {
	attach
	on pf "echo 1 >/sys/module/mlx4_cm_pv/parameters/min_hold"
	on pf 'echo 1 | tee /sys/class/infiniband/mlx4_0/cm_pv/functions/*/flush >/dev/null'
	expect_module entries/total=0
}

map_empties() {
	expect_between "MADs from vf1" "$(read_module functions/1/counters/multiplexed)" 2000 100000
	expect_between "MADs to vf2" "$(read_module functions/2/counters/demuxed)" 2000 100000
	expect_between "the peak" "$(read_module entries/peak)" 2000 10000
	await_module 300 entries/total 0
	expect_module drops/{malformed,unknown_gid,over_quota,no_memory}=0 counters/evicted=0
	detach
}

clients() {
	check "$1: ucmatose" run_ucmatose
	check "$1: rping" run_rping
	check "$1: rping's ids are translated" ids_were_translated
	check "$1: rping without a GRH" without_grh
}

begin 21
check "the functions have GUIDs of their own" distinct_guids
check "C code: two VFs send the same id" same_id_twice 0x0000abcd
check "C code: ucmatose by GID passes both handlers" connect_by_gid
require "IPoIB carries a ping" run_ping
check "the pingpong programs pass" run_pingpongs
clients "C code"
# The C code forgets a handshake after 60 s, in which a busy host cannot make 1,000 QPs.
check "C code: cmtime with 50 connections" run_cmtime 50
require "the module attaches" attach_afresh
check "module: udaddy" run_udaddy
clients module
check "module: cmtime with 1,000 connections" run_cmtime 1000
check "module: the map empties" map_empties
check "Wireshark decodes both captures" wireshark_agrees
end
