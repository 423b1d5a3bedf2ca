#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module unloads cleanly, whatever is pending or open.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

TAINT_LIVEPATCH=$((1 << 15))

# An open file must not keep the module in.
unload_with_file_open() {
	local file
	exec {file}<"$1"
	[ "$2" = unread ] || read -r -n 1 -u "$file"
	rmmod mlx4_cm_pv
	cat <&"$file" >/dev/null 2>&1 || true
	exec {file}<&-
}

twenty_cycles() {
	local cycle
	standin create 0
	cm-traffic open live count=200 vf=1-4
	for cycle in {1..20}; do
		load_module min_hold=1
		if ((cycle % 2)); then
			# Cleanup that is due at once, soon and much later.
			send 0 out req vf=5 local="$cycle" timeout=1
			send 0 out rej vf=5 local="$cycle"
			cm-traffic open ended count=20 vf=6 first=$((cycle * 100)) until=dreq
			standin reset 0 7
		fi
		case $((cycle % 5)) in
		1) unload_with_file_open "$ENTRIES" unread ;;
		2) unload_with_file_open "$ENTRIES" begun ;;
		3) unload_with_file_open "$CM_PV/functions/1/entries/total" unread ;;
		*) unload_module ;;
		esac
	done
	expect_eq "the number of attaches" "$(count_log "mlx4_0: attached")" 20
	expect_eq "the number of detaches" "$(count_log "mlx4_0: detached")" 20
	expect_eq "the number of lines" "$(count_log "")" 40

	# Work that was left behind would now run in freed code.
	sleep 1300
	expect_c_entries 200
	close live
}

nothing_is_left_behind() {
	local path
	attach
	unload_module
	for path in "$CM_PV" "${ENTRIES%/*}" /sys/kernel/tracing/events/mlx4_cm_pv; do
		[ ! -e "$path" ] || fail "$path is still there"
	done
	standin reset 0 1
}

the_kernel_is_not_marked_as_livepatched() {
	local before=$(($(</proc/sys/kernel/tainted) & TAINT_LIVEPATCH))
	attach
	[[ $(</sys/module/mlx4_cm_pv/taint) != *K* ]] || fail "the module has the taint K"
	expect_eq "the kernel's taint K" $(($(</proc/sys/kernel/tainted) & TAINT_LIVEPATCH)) "$before"
}

run_cases twenty_cycles nothing_is_left_behind the_kernel_is_not_marked_as_livepatched
