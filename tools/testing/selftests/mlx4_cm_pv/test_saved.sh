#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The file 'saved' carries a map from one load of the module to the next.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

preload cmp dd head

save_some() {
	attach
	cm-traffic open live vf=1-2 count=200 until=each
	put "$CM_PV/functions/2/quota" 500
	describe >before
	hand_back
	cat "$CM_PV/saved" >records
}

reload() {
	unload_module
	load_module
}

restore() {
	cat "$1" >"$CM_PV/saved"
}

a_map_survives() {
	save_some
	expect_attrs mlx4_0 state=detached lost=0
	reload
	restore records
	expect_attrs mlx4_0 entries/inherited=0
	expect_eq "the map" "$(describe)" "$(<before)"
	restore records
	expect_eq "the map after a second restore" "$(describe)" "$(<before)"
	close live
}

any_way_of_reading_gives_the_same_bytes() {
	save_some
	dd if="$CM_PV/saved" bs=1000 status=none | cmp - records
	exec 3<"$CM_PV/saved"
	head -c 9001 <&3 >/dev/null
	cmp "$CM_PV/saved" records
	cmp -i 0:9001 - records <&3
	exec 3<&-
}

it_is_read_when_handed_back_and_written_when_attached() {
	save_some
	expect_failure "No such device" restore records
	reload
	expect_failure "No data available" cat "$CM_PV/saved"
	expect_eq "the mode" "$(stat -c %a "$CM_PV/saved")" 600
}

damage_is_refused() {
	save_some
	reload
	describe >inherited
	head -c 10 records >short
	expect_failure "Invalid argument" restore short
	printf damage | dd of=records bs=1 seek=9 conv=notrunc status=none
	expect_failure "Bad message" restore records
	expect_eq "the map" "$(describe)" "$(<inherited)"
}

run_cases a_map_survives any_way_of_reading_gives_the_same_bytes \
	it_is_read_when_handed_back_and_written_when_attached damage_is_refused
