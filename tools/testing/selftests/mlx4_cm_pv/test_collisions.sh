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

# expect_even_cost WAY PATTERN...
expect_even_cost() {
	local way=$1 pattern usual cost
	shift
	attach
	usual=$(mean_cost "$way" scattered)
	for pattern; do
		cost=$(mean_cost "$way" "$pattern")
		expect_between "the cost of $pattern" "$cost" 1 $((usual * 3 / 2))
	done
}

from_a_guest() {
	expect_even_cost out counting high-bits golden
}

from_the_wire() {
	expect_even_cost in counting high-bits golden one-id same-xor same-sum
}

run_cases from_a_guest from_the_wire
