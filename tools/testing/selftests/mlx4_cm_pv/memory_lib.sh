# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# For the tests that really take a guest's memory. They also need lib.sh.

MIB=$((1 << 20))
LIST_FRACTION=/proc/sys/vm/percpu_pagelist_high_fraction

available() {
	put /proc/sys/vm/stat_refresh 1
	awk '/^MemAvailable:/ { print $2 * 1024 }' /proc/meminfo
}

# leave_available BYTES TAKER: runs 'TAKER BYTES' until no more than that is available.
# MemAvailable leaves out the CPU's own lists of free pages, where 15 MiB can hide,
# so they are kept as short as can be meanwhile.
leave_available() {
	local surplus rounds=0
	put "$LIST_FRACTION" 1000000
	put /proc/sys/vm/drop_caches 3
	while surplus=$(($(available) - $1)) && [ "$surplus" -gt 0 ]; do
		[ $((rounds++)) -lt 100 ] || fail "$surplus bytes too many are still available"
		"$2" $((surplus - surplus / 10))
	done
	put "$LIST_FRACTION" 0
	echo "$rounds rounds leave $(($(available) / 1024)) KiB"
}

expect_nobody_killed() {
	expect_eq "what the OOM killer logged" "$(read_log | grep -i 'oom.kill' || true)" ""
}
