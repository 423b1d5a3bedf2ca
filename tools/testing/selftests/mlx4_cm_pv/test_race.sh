#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Both ports' handlers, expiry, resets, readers, probing and hand-over, all at once.
#
# suite: long debug
# guest: --cpus 2
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# repeat COMMAND...: in the background, until end_race.
repeat() {
	while [ -e racing ]; do "$@"; done &
	loops+=($!)
}

# The files come and go with the module, so errors are expected.
read_everything() {
	cat "$ENTRIES" "$CM_PV"/{state,requests,entries/*,functions/5/{quota,*/*}} &>/dev/null || true
	sleep 0.2
}

tune() {
	{
		put "$CM_PV/functions/5/quota" $((RANDOM % 32 + 1))
		put "$CM_PV/functions/6/flush" 1
		put /sys/kernel/tracing/events/mlx4_cm_pv/enable $((RANDOM % 2))
	} 2>/dev/null || true
	sleep 1
}

probe_and_remove() {
	standin create 1 master 4
	cm-traffic open passing device=1 count=20 vf=1-4
	cm-traffic advance passing device=1 until=dreq
	standin reset 1 2
	standin destroy 1
}

# begin_race FIRST: the second port's noise counts its ids from FIRST.
begin_race() {
	: >racing
	cm-traffic open live count=200 vf=1-2
	start honest-1 churn vf=3
	start honest-2 churn vf=4 port=2 link=roce
	start noise-1 noise vf=5-7 seed="$RANDOM"
	start noise-2 noise vf=5-7 seed="$RANDOM" port=2 first="$1"
	repeat read_everything
	repeat tune
	repeat probe_and_remove
}

end_race() {
	local loop function
	rm racing
	for loop in "${loops[@]}"; do
		wait "$loop"
	done
	stop honest-1 honest-2 noise-1 noise-2
	close live

	# Whatever the noise did, the gauges must agree with the map.
	for function in {1..7}; do
		put "$CM_PV/functions/$function/flush" 1
	done
	expect_eq "the list of entries" "$(<"$ENTRIES")" ""
	expect_eq "the gauges that are not zero" \
		"$(grep -v -x 0 "$CM_PV"/{,functions/[1-7]/}entries/[!p]* \
			"$CM_PV"/{,functions/[1-7]/}entries/presumed || true)" ""
}

# Both ports use the same ids, so they race for the same entries.
while_attached() {
	local counter
	attach min_hold=1
	begin_race 1
	sleep 60
	end_race
	for counter in evicted expired reset flushed; do
		[ "$(<"$CM_PV/counters/$counter")" -gt 0 ] || fail "nothing was $counter"
	done
}

# The C code corrupts its map if both ports make the same id at once, so here
# they keep apart.
while_attaching_and_detaching() {
	local cycle
	attach min_hold=1
	begin_race 1000
	for ((cycle = 0; cycle < 10; cycle++)); do
		sleep 3
		unload_module
		load_module min_hold=1
		expect_attrs mlx4_0 state=attached
	done
	end_race
}

reload_driver() {
	modprobe mlx4_ib
	standin create 0 master 4
	cm-traffic open passing count=20 vf=1-4
	close passing
	standin destroy 0
	# The module's look-ups hold the driver for a moment.
	wait_for 60 try_rmmod mlx4_ib
	echo >>reloads
}

while_the_driver_comes_and_goes() {
	local cycles=0
	: >racing
	: >reloads
	repeat reload_driver
	while ((cycles++ < 15 || $(wc -l <reloads) < 15)); do
		load_module
		hand_back
		take_over
		unload_module
		kill -0 "${loops[0]}"
	done
	rm racing
	wait "${loops[0]}"
	echo "$cycles loads of the module, $(wc -l <reloads) of mlx4_ib, $(count_log ": attached") attaches"
	expect_eq "the complaints" "$(module_log | grep -vE '^mlx4_0: (attached|detached)' || true)" ""
}

run_cases while_attached while_attaching_and_detaching while_the_driver_comes_and_goes
