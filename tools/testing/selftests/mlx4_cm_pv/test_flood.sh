#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A million REQs cost at most 32 MiB, few log lines and no neighbour's connection.
#
# suite: long
# guest: --clock skip
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

MILLION=1000000
BYTES_EACH=160
LIMIT_KIB=$((32 * 1024))

# flood WAY [KEY=VALUE...]: a million REQs from or to function 1, with the
# neighbours busy. Sets passed, refused and kib.
flood() {
	local began=$SECONDS result
	cm-traffic open live count=1000 vf=2-11
	start neighbours churn vf=12-15
	result=$(cm-traffic flood "$@" count="$MILLION")
	stop neighbours
	close live
	read -r passed refused kib _ <<<"$result"
	echo "$passed passed, $refused refused, $kib KiB"
	# The lower bound shows that the measure sees the module's memory.
	expect_between "the kernel's growth in KiB" "$kib" 256 "$LIMIT_KIB"
	expect_between "the number of lines" "$(read_log | wc -l)" 0 $((20 + 3 * (SECONDS - began)))
}

from_a_guest() {
	attach
	flood out
	# None of them has a QP, so each makes way for a later one.
	expect_eq "the number passed" "$passed" "$MILLION"
	expect_attrs mlx4_0 functions/1/entries/peak=65536 drops/over_quota=0
	expect_between "the growth in KiB" "$kib" 256 $((65536 * BYTES_EACH / 1024 + 1024))
	sleep 120
	expect_attrs mlx4_0 entries/total=0
}

from_the_wire() {
	attach
	send 0 in req vf=20 local=7 guid=0x20
	flood in
	expect_eq "the number passed" "$passed" "$MILLION"
	# Only the record of its REQ can route this.
	send 0 in rej local=7 guid=0x20 reason=4
	expect_eq "the timeout REJ's receiver" "$receiver" 20
	# Nor does the flood keep new records out.
	send 0 in req vf=21 local=7 guid=0x21
	send 0 in rej local=7 guid=0x21 reason=4
	expect_eq "the timeout REJ's receiver" "$receiver" 21
	sleep 120
	expect_attrs mlx4_0 requests=0
}

from_the_wire_on_roce() {
	attach
	flood in link=roce pattern=one-id
	expect_eq "the number passed" "$passed" "$MILLION"
}

run_cases from_a_guest from_the_wire from_the_wire_on_roce
