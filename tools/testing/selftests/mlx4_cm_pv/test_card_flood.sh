#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a VF that floods the PF with MADs does to its neighbour's. The PF's guest
# counts instructions, so the load on this machine is no part of the figures.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

TRACING=/sys/kernel/tracing
EVENTS=$TRACING/events/workqueue
SAMPLES=10
FLOOD=10000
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

# Prints the instructions from each arrival until the MAD is sent on, least first.
# The work also runs when there is nothing to do.
waits() {
	on pf cat "$TRACING/trace" | sed -nE 's/.* ([0-9]+): (workqueue_queue_work|workqueue_execute_start|served): .*/\2 \1/p' | awk '
		/queue_work/ { queued = $2 }
		/execute_start/ { arrived = queued }
		/served/ { printf "%.0f\n", $2 - arrived }' | sort -n
}

reqs_on_wire() {
	count_messages "$WIRE" REQ
}

# measure FLOODED_MADS
measure() {
	local before waits
	before=$(reqs_on_wire)
	on pf ": >$TRACING/trace"
	trace "work == 0x$(<"$card/work")"
	if [ "$1" != 0 ]; then
		on vf1 start flood cm-probe flood "$1" "$NOWHERE"
		wait_for 60 has_more_than "$before" REQ
	fi
	on vf2 "for _ in {1..$SAMPLES}; do cm-probe flood 1 $NOWHERE; done"
	[ "$1" = 0 ] || on vf1 finish flood
	wait_for 300 is_idle
	mapfile -t waits < <(waits)
	echo "$(($(reqs_on_wire) - before)) MADs served; the neighbour waited, in instructions: ${waits[*]}"
	expect_eq "the neighbour's MADs that were served" ${#waits[@]} "$SAMPLES"
}

is_idle() {
	local before
	before=$(reqs_on_wire)
	sleep 2
	[ "$(reqs_on_wire)" = "$before" ]
}

ktap_print_header
ktap_set_plan 8
card_start --pcap "$WIRE" || exit
CARD_CLOCK=count card_boot pf
card_boot vf1
card_boot vf2
require "the drivers load, and each port comes up" card_load_drivers
require "the neighbour's work item is found" find_neighbours_work
check "C code, quiet" measure 0
check "C code, flooded" measure "$FLOOD"
require "the module attaches" attach
check "module, quiet" measure 0
check "module, flooded" measure "$FLOOD"
end
