#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# At 640,000 connections, attaching holds MADs for at most 500 million
# instructions, and no hand-over keeps the CPU from others for 50 million.
#
# suite: long
# guest: --clock count
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

TRACING=/sys/kernel/tracing

# In this guest a microsecond is a thousand instructions.
watch_cpu() {
	local last now longest=0
	last=${EPOCHREALTIME/./}
	while [ -e watching ]; do
		read -r -t 0.005 -u "$silence" || true
		now=${EPOCHREALTIME/./}
		longest=$((now - last > longest ? now - last : longest)) last=$now
	done
	echo $((longest / 1000)) >longest
}

# watched WHAT COMMAND...
watched() {
	: >watching
	watch_cpu &
	"${@:2}"
	rm watching
	wait $!
	echo "$1 kept the CPU for at most $(<longest) M instructions"
	expect_between "the longest wait for the CPU" "$(<longest)" 5 50
}

# The handlers are locked out for as long as I/O or reclaim is forbidden.
lock_out() {
	awk '/ (forbid|allow)_[a-z]+:/ { sub(/: (forbid|allow)_[a-z]+:.*/, ""); span = $NF - last; last = $NF }
		END { printf "%d\n", span * 1000 }' "$TRACING/trace"
}

both_ways() {
	load_module
	hand_back
	standin create 0
	cm-traffic open many vf=1-64 count=640000
	printf 'p:pauses/%s mlx4_cm_pv:cm_pv_%s\n' {forbid,allow}_{io,reclaim}{,} >"$TRACING/kprobe_events"
	trap 'put "$TRACING/events/pauses/enable" 0; : >"$TRACING/kprobe_events"' EXIT
	put "$TRACING/events/pauses/enable" 1

	watched attaching take_over
	expect_attrs mlx4_0 entries/total=640000
	echo "attaching held MADs for $(lock_out) M instructions"
	expect_between "the lock-out" "$(lock_out)" 10 500
	expect_c_entries 0

	watched detaching hand_back
	expect_attrs mlx4_0 lost=0
	echo "detaching held MADs for $(lock_out) M instructions"
}

run_cases both_ways
