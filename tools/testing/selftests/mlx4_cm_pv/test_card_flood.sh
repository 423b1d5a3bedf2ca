#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a VF that floods the PF with MADs does to its neighbour's. The PF's guest
# counts instructions, but how far the flood gets ahead depends on this machine's load.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

TRACING=/sys/kernel/tracing
EVENTS=$TRACING/events/workqueue
SAMPLES=10
ENDLESS=4000000000
# No port has this LID, so a MAD costs the PF only its way out.
NOWHERE="9 fe80::9"

# The tunnel's interrupt queues its work item, which is when a MAD has arrived.
trace() {
	on pf "echo x86-tsc >$TRACING/trace_clock
		for event in $EVENTS/workqueue_{queue_work,execute_start}; do
			echo '$1' >\$event/filter && echo 1 >\$event/enable || exit
		done"
}

find_neighbours_work() {
	local worker
	on_each 'vf1 vf2' modprobe ib_umad
	on pf "echo 0 >$TRACING/options/hash-ptr"
	worker=$(on pf grep -w mlx4_ib_tunnel_comp_worker /proc/kallsyms)
	trace "function == 0x${worker%% *}"
	on vf2 cm-probe flood 1 "$NOWHERE"
	on pf await grep -q execute_start "$TRACING/trace"
	on pf cat "$TRACING/trace" | grep -o 'struct=[0-9a-f]*' | sort -u | cut -d = -f 2 >"$card/work"
	expect_eq "the number of tunnels in use" "$(wc -l <"$card/work")" 1
	on pf "echo 'p:card/served mlx4_ib:mlx4_ib_send_to_wire slave=\$arg2:s32' >$TRACING/kprobe_events &&
		echo 'slave == 2' >$TRACING/events/card/served/filter && echo 1 >$TRACING/events/card/served/enable"
}

# Prints the instructions from each arrival until the MAD is sent on, least first. The work
# also runs when there is nothing to do. Of MADs that it serves together, the first is timed.
waits() {
	on pf cat "$TRACING/trace" | sed -nE 's/.* ([0-9]+): (workqueue_queue_work|workqueue_execute_start|served): .*/\2 \1/p' | awk '
		/queue_work/ { queued = $2 }
		/execute_start/ { arrived = queued }
		/served/ && arrived { printf "%.0f\n", $2 - arrived; arrived = 0 }' | sort -n
}

# Counts the MADs that the PF has sent on, or refused for the quota.
handled() {
	local refused
	refused=$(read_module drops/over_quota 2>/dev/null) || refused=0
	echo $(($(count_messages "$WIRE" REQ) + refused))
}

has_handled() {
	[ "$(handled)" -ge "$1" ]
}

is_idle() {
	local before
	before=$(handled)
	sleep 2
	[ "$(handled)" = "$before" ]
}

sample() {
	on pf ": >$TRACING/trace"
	trace "work == 0x$(<"$card/work")"
	on vf2 "for _ in {1..$SAMPLES}; do cm-probe flood 1 $NOWHERE; done"
}

report() {
	wait_for 300 is_idle
	echo "the neighbour waited, in instructions: $(waits | xargs)"
	expect_eq "the neighbour's MADs that were served" "$(on pf grep -c ' served: ' "$TRACING/trace")" "$SAMPLES"
}

quiet() {
	sample
	report
}

flooded() {
	local before
	before=$(handled)
	on vf1 start flood cm-probe flood "$ENDLESS" "$NOWHERE"
	wait_for 60 has_handled $((before + 1000))
	sample
	on vf1 test ! -s /tmp/flood.status || fail "the flood ended before the last sample"
	on vf1 stop flood
	report
	echo "the flood had $(($(handled) - before - SAMPLES)) MADs"
}

# with_quota N: the flood meets that quota.
with_quota() {
	on pf mlx4-cm-pv quota --temporary 1 "$1" >/dev/null
	flooded
}

ktap_print_header
ktap_set_plan 9
card_start --pcap "$WIRE" || exit
CARD_CLOCK=count card_boot pf
card_boot vf1
card_boot vf2
require "the drivers load, and each port comes up" card_load_drivers
require "the neighbour's work item is found" find_neighbours_work
check "C code, quiet" quiet
check "C code, flooded" flooded
require "the module attaches" attach
check "module, quiet" quiet
check "module, flooded" with_quota 16000000
check "module, with all of the flood dropped in its hook" with_quota 1
end
