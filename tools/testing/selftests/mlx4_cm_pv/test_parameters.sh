#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Parameters can be read and changed, and a bad value leaves the old one.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# expect_range FILE GOOD... -- BAD...
expect_range() {
	local file=$1 good
	shift
	while [ "$1" != -- ]; do
		good=$1
		put "$file" "$good"
		expect_eq "$file" "$(<"$file")" "$good"
		shift
	done
	shift
	while [ $# != 0 ]; do
		expect_failure "Invalid argument|out of range" put "$file" "$1"
		expect_eq "$file after '$1'" "$(<"$file")" "$good"
		shift
	done
}

defaults() {
	attach
	expect_eq quota "$(<"$PARAMETERS/quota")" 65536
	expect_eq min_hold "$(<"$PARAMETERS/min_hold")" 30
	expect_eq debug "$(<"$PARAMETERS/debug")" N
	expect_eq "the modes" "$(stat -c %a "$PARAMETERS"/* | xargs)" "644 644 644"
	expect_eq "the version" "$(</sys/module/mlx4_cm_pv/version)" \
		"$(modinfo -F version "$STAGE/mlx4_cm_pv.ko")"
}

# expect_quotas PARAMETER OVERRIDE FIRST-CARD SECOND-CARD
expect_quotas() {
	expect_eq "the quotas" "$(cat "$PARAMETERS/quota" "${ENABLED%/*}/quota_override" \
		/sys/class/infiniband/mlx4_{0,1}/cm_pv/functions/1/quota | xargs)" "$*"
}

the_default_quota_follows_the_card() {
	attach quota=default
	put "$STANDIN/max_qps" 200000
	standin create 1
	expect_quotas 250000 default 65536 250000
	put "$PARAMETERS/quota" 65536
	expect_quotas 65536 65536 65536 65536
	put "$PARAMETERS/quota" default
	expect_quotas 250000 default 65536 250000

	expect_attrs mlx4_0 functions/1/quota_override=default
	put "$CM_PV/functions/1/quota" 65536
	expect_attrs mlx4_0 functions/1/quota_override=65536
}

bad_values_are_refused() {
	local bad=(0 -1 4294967297 99999999999999999999 1.5 "1 2" many "")
	attach
	expect_range "$PARAMETERS/quota" 1 16777216 100 -- 16777217 defaults "${bad[@]}"
	expect_range "$CM_PV/functions/1/quota" 1 16777216 7 -- 16777217 defaults "${bad[@]}"
	expect_range "$PARAMETERS/min_hold" 1 1200 45 -- 1201 "${bad[@]}"
	expect_range "$PARAMETERS/debug" N Y -- 2 maybe ""
	expect_range "$ENABLED" 0 1 -- 2 maybe ""
}

bad_values_refuse_the_load() {
	local parameter
	standin create 0
	for parameter in quota=0 quota=16777217 min_hold=0 min_hold=1201 debug=2; do
		expect_failure "Invalid parameters|out of range" insert mlx4_cm_pv "$parameter"
		[ ! -e /sys/module/mlx4_cm_pv ] || fail "$parameter left the module behind"
	done
	load_module quota=5 min_hold=6 debug=1
	expect_eq "the values" "$(cat "$PARAMETERS"/{quota,min_hold,debug} | xargs)" "5 6 Y"
}

# expect_hold SECONDS, for a connection whose own timeouts ask for less.
expect_hold() {
	put "$PARAMETERS/min_hold" "$1"
	connect 1 10 timeout=10
	disconnect 1 10
	sleep $(($1 - 2))
	expect_attrs mlx4_0 entries/closing=1
	sleep 7
	expect_attrs mlx4_0 entries/total=0
}

min_hold_sets_the_hold() {
	attach
	expect_hold 5
	expect_hold 300
}

only_root_may_write() {
	attach
	expect_eq "what others may write" "$(find "$CM_PV" "${ENABLED%/*}" -type f -perm /022)" ""
	expect_eq "what others may do with the list" "$(find "$ENTRIES" -perm /077)" ""
}

run_cases defaults the_default_quota_follows_the_card \
	bad_values_are_refused bad_values_refuse_the_load min_hold_sets_the_hold \
	only_root_may_write
