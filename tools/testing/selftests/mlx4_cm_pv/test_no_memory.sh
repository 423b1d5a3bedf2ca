#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A failed allocation costs one MAD or one attach, and no connection.
#
# suite: debug
# guest: --clock skip
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

FAILSLAB=/sys/kernel/debug/failslab
FAIL_PAGES=/sys/kernel/debug/fail_page_alloc

# The module's functions, by address.
module_text() {
	grep ' [tT] .*\[mlx4_cm_pv\]$' /proc/kallsyms | sort
}

# only_for_module ALLOCATOR: it fails nothing but the module's own calls.
only_for_module() {
	local text
	mapfile -t text < <(module_text | cut -d ' ' -f 1)
	put "$1/require-start" "0x${text[0]}"
	put "$1/require-end" "0x${text[-1]}"
}

# A take-over first tries for all of its pages. That trial is spared, or it would
# refuse to begin, and never run out halfway.
aim_at_pages() {
	local text
	only_for_module "$FAIL_PAGES"
	put "$FAIL_PAGES/min-order" 0
	mapfile -t text < <(module_text | grep -w -A 1 cm_pv_make_room | cut -d ' ' -f 1)
	put "$FAIL_PAGES/reject-start" "0x${text[0]}"
	put "$FAIL_PAGES/reject-end" "0x${text[1]}"
}

# For starving the module's code in any task, and nothing else.
aim_at_module() {
	aim_at_pages
	only_for_module "$FAILSLAB"
}

# ration ALLOCATOR AMOUNT MARKED: each task, or with Y each that is marked, may
# allocate so much, and then nothing.
ration() {
	put "$1/verbose" 0
	put "$1/task-filter" "$3"
	put "$1/ignore-gfp-wait" N
	put "$1/times" -1
	put "$1/space" "$2"
	put "$1/probability" 100
}

# starve BYTES [MARKED]: rations both of the allocators that a map draws on.
starve() {
	ration "$FAIL_PAGES" $(($1 / 4096)) "${2:-Y}"
	ration "$FAILSLAB" "$1" "${2:-Y}"
}

feed() {
	put "$FAIL_PAGES/probability" 0
	put "$FAILSLAB/probability" 0
	put "$FAILSLAB/require-start" 0
	put "$FAILSLAB/require-end" 0xffffffffffffffff
}

each_mad() {
	local refusals
	attach
	cm-traffic open before count=10 vf=9
	aim_at_pages
	starve 0
	refusals=$(cm-traffic open live count=4000 vf=1-4 starve=yes)
	feed
	echo "$refusals refusals"
	expect_between "the number of refusals" "$refusals" 2 100000
	expect_attrs mlx4_0 drops/no_memory="$refusals" entries/{established,total}=4010
	expect_eq "the sum of the functions' drops" \
		"$(awk '{ sum += $1 } END { print sum }' "$CM_PV"/functions/[1-4]/drops/no_memory)" \
		"$refusals"
	[ "$(count_log "memory")" -gt 0 ] || fail "no drop was logged"

	# Ending a connection takes no memory.
	starve 0
	expect_eq "the number of refusals to close" "$(close live starve=yes)" 0
	feed
	close before
	sleep 120
	expect_attrs mlx4_0 entries/total=0 requests=0
}

# Each round lets it get further, until it gets through.
taking_over() {
	local bytes=0 failures=0
	standin create 0
	cm-traffic open live count=2000 vf=1-4
	while :; do
		load_module
		hand_back
		mark_log
		aim_at_module
		# No sooner: the C code keeps a request for 30 s, and the steps above take longer.
		send 0 in req vf=5 local=$((100 + failures))
		starve "$bytes" N
		# The hooks need memory too, and are set in the first round that has some for them.
		take_over 2>/dev/null || true
		feed
		! holds "$CM_PV/state" failed || { unload_module && bytes=$((bytes + 4096)) && continue; }
		holds "$CM_PV/state" out-of-memory || break

		expect_log "mlx4_0: out of memory while taking over, the C code keeps serving"
		expect_c_entries 2000
		expect_mapped live 2000
		# The C code would take a remote id of 0 for its first connection's.
		send 0 in rej local=$((100 + failures)) remote=1000000 reason=4
		expect_eq "the timeout REJ's receiver" "$receiver" 5
		unload_module
		expect_log
		expect_c_entries 2000
		failures=$((failures + 1)) bytes=$((bytes * 2 + 4096))
		[ "$failures" -lt 16 ] || fail "no amount of memory is enough"
	done
	echo "$failures attempts failed"
	[ "$failures" -ge 2 ] || fail "it never ran out halfway"
	expect_attrs mlx4_0 state=attached entries/inherited=2000
	close live
}

handing_back() {
	local kept
	attach
	cm-traffic open live count=200
	aim_at_module
	starve 20000 N
	hand_back
	feed
	unload_module
	kept=$(standin c-entries 0)
	expect_between "the number handed back" "$kept" 1 199
	expect_eq "the log" "$(module_log | sort)" "$(
		echo "mlx4_0: detached, handed back $kept entries"
		echo "mlx4_0: the C code could not take back $((200 - kept)) entries"
	)"
	sleep 120
	expect_mapped live "$kept"
}

run_cases each_mad taking_over handing_back
