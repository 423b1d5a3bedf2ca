#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Ids and GUIDs that are chosen to collide make no lookup slow.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# This guest's clock counts instructions, so the host's speed plays no part.
# mean_cost WAY PATTERN
mean_cost() {
	local result
	standin reprobe 0
	result=$(cm-traffic flood "$1" pattern="$2" count=10000)
	echo "${result##* }"
}

# expect_even_cost WAY HARMLESS_PATTERN PATTERN...
expect_even_cost() {
	local way=$1 pattern usual cost
	attach
	usual=$(mean_cost "$way" "$2")
	shift 2
	for pattern; do
		cost=$(mean_cost "$way" "$pattern")
		expect_between "the cost of $pattern" "$cost" 1 $((usual * 3 / 2))
	done
}

from_a_guest() {
	expect_even_cost out scattered counting high-bits golden
}

from_the_wire() {
	expect_even_cost in scattered counting high-bits golden same-xor same-sum
}

# A REQ whose id another peer is using takes no shortcut, however many share it.
one_id_from_every_peer() {
	expect_even_cost in shared-ids one-id
}

run_cases from_a_guest from_the_wire one_id_from_every_peer
