#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Connections open and close while 'mlx4-cm-pv connections' is part of the way
# through 640,000 entries, and it misses none of those.
#
# suite: long
# guest: --clock skip
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

stage mlx4-cm-pv wc

a_paused_listing_holds_nothing_up() {
	attach
	cm-traffic open many vf=1-64 count=640000 until=rtu
	expect_attrs mlx4_0 entries/established=640000

	# The limit on its memory is less than the list's size.
	exec 3< <(ulimit -v 32768 && mlx4-cm-pv connections --state established)
	read -r _ <&3
	connect 0 10
	disconnect 0 10
	expect_eq "the rows" "$(wc -l <&3)" 640000
	# Handing them all back would only take time.
	standin destroy 0
}

run_cases a_paused_listing_holds_nothing_up
