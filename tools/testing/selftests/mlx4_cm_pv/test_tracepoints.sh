#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each tracepoint fires when it should, with the right fields.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

TRACING=/sys/kernel/tracing
# What cm-traffic's REQ from function 1 says.
OPENING="peer=::2:c903:1:1 service=other opened_by=function port=1 age=N"

# trace EVENT: that one alone, into an empty buffer.
trace() {
	put "$TRACING/events/mlx4_cm_pv/enable" 0
	# An older kernel never grows this buffer by itself once any instance has been resized.
	put "$TRACING/buffer_size_kb" 256
	: >"$TRACING/trace"
	put "$TRACING/events/mlx4_cm_pv/mlx4_cm_pv_$1/enable" 1
}

# expect_trace LINE...
expect_trace() {
	local IFS=$'\n'
	expect_eq "the trace" \
		"$(sed -En 's/age=[0-9]+$/age=N/; s/.*: mlx4_cm_pv_[a-z]*: mlx4_0 //p' "$TRACING/trace")" "$*"
}

translate() {
	local a=0x0000000a x=0x00000007 none=0x00000000
	attach
	trace translate
	connect 1 10
	send "$EINVAL" out dreq local=11
	expect_trace "outbound REQ function=1 local=$a->$pv remote=$none->$none port=1" \
		"inbound REP function=1 local=$x->$x remote=$pv->$a port=1" \
		"outbound RTU function=1 local=$a->$pv remote=$x->$x port=1"
}

drop() {
	local ids="local=0x0000000b remote=0x00000007"
	attach
	trace drop
	connect 1 10
	send "$EINVAL" out dreq vf=2 local=11 remote=7
	send "$ENOENT" in rep local=11 remote=7 port=2
	send "$EINVAL" out rtu local=11 remote=7 method=1
	expect_trace "outbound DREQ function=2 attribute=0x0015 $ids reason=unknown id port=1" \
		"inbound REP function=-1 attribute=0x0013 $ids reason=unknown id port=2" \
		"outbound MAD function=1 attribute=0x0014 $ids reason=malformed port=1"
}

drops_are_traced_past_the_rate_limit() {
	attach
	cm-traffic open lost count=100
	standin reprobe 0
	trace drop
	expect_mapped lost 0
	expect_eq "the number of events" "$(grep -c mlx4_cm_pv_drop "$TRACING/trace")" 200
}

state() {
	local entry
	attach
	trace state
	connect 1 10
	disconnect 1 10
	entry="function=1 sl_cm_id=0x0000000a pv_cm_id=$pv"
	expect_trace "$entry state="{'none->req_sent','req_sent->rep_rcvd'}" $OPENING" \
		"$entry state="{'rep_rcvd->established','established->closing'}" $OPENING"
}

free() {
	local entry
	attach
	trace free
	connect 1 10
	disconnect 1 10
	entry="function=1 sl_cm_id=0x0000000a pv_cm_id=$pv"
	expect_trace
	sleep 40
	expect_trace "$entry state=closing reason=disconnected $OPENING"

	# Nothing is traced once it is off.
	put "$TRACING/events/mlx4_cm_pv/enable" 0
	connect 1 10
	put "$CM_PV/functions/1/flush" 1
	sleep 5
	expect_trace "$entry state=closing reason=disconnected $OPENING"
}

run_cases translate drop drops_are_traced_past_the_rate_limit state free
