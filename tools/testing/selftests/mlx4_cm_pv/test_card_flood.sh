#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What vf1 does to vf2's MADs when it floods the PF, on the C code and on the
# module. Port 1 is InfiniBand and port 2 Ethernet. tools/rigs/card/tunnel_meter
# slows the PF so that the flood outruns it, and every figure is a count of MADs.
#
# suite: long
# guest: none
# timeout: 3000

LINK=ib,eth
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

METER=/sys/kernel/debug/mlx4_tunnel_meter
NETWORKS=([1]=192.0.2 [2]=198.51.100)
# The slowed PF serves at most 100 MADs a second on each port.
DELAY_MS=10 FLOOD_RATE=400 ENDLESS=4000000000
# A neighbour waits for the rest of the flooder's turn, and for one that is already queued.
TURN=16 LONGEST_WAIT=32
TUNNEL_RING=512
# No port has this address. The GRH tells the model which function sent a MAD.
NOWHERE="--from-gid 0 9 fe80::9"

# set_meter FILE VALUE
set_meter() {
	on pf "echo $2 >$METER/$1"
}

read_meter() {
	on pf cat "$METER/$1"
}

# has_served PORT VF COUNT
has_served() {
	[ "$(read_meter "$1/$2/served")" -ge "$3" ]
}

# The fault rules count each VF's REQs as they reach the wire.
start_counting() {
	card_control heal
	card_control fault 'drop REQ from 1; drop REQ from 2'
	on pf "for file in $METER/*/*/*; do echo 0 >\$file; done"
}

# on_the_wire VF
on_the_wire() {
	card_control faults | sed -n "s/.* from $1: \([0-9]*\) of .*/\1/p"
}

# has_on_the_wire VF COUNT
has_on_the_wire() {
	[ "$(on_the_wire "$1")" -ge "$2" ]
}

# await_on_the_wire VF COUNT
await_on_the_wire() {
	(wait_for 120 has_on_the_wire "$@") || true
	expect_eq "the number of vf$1's MADs on the wire" "$(on_the_wire "$1")" "$2"
}

# send VF PORT COUNT [OPTION...]
send() {
	on "vf$1" cm-probe flood --port "${@:2}" "$NOWHERE"
}

# The meter knows a tunnel from its first MAD on.
introduce_tunnels() {
	local port
	for port in 1 2; do
		send 2 "$port" 1
		wait_for 60 has_served "$port" 2 1
	done
}

prepare() {
	local port
	with_lib pf insert mlx4_tunnel_meter
	on_each 'vf1 vf2' modprobe ib_umad
	for port in 1 2; do
		on pf start_network "${NETWORKS[port]}.100" "$port"
		on vf2 start_network "${NETWORKS[port]}.2" "$port"
	done
	introduce_tunnels
}

# start_flood VF PORT...: returns once MADs have piled up.
start_flood() {
	local port
	start_counting
	set_meter delay_ms "$DELAY_MS"
	for port in "${@:2}"; do
		on "vf$1" start "flood$port" cm-probe flood --port "$port" "$ENDLESS" --rate "$FLOOD_RATE" "$NOWHERE"
	done
	for port in "${@:2}"; do
		wait_for 60 has_served "$port" "$1" 100
	done
}

is_idle() {
	local before
	before=$(on pf "cat $METER/*/*/served")
	sleep 1
	[ "$(on pf "cat $METER/*/*/served")" = "$before" ]
}

# Leaves nothing of a case to the next, even if it failed.
calm_down() {
	# shellcheck disable=SC2016
	on vf1 'for port in 1 2; do [ ! -e /tmp/flood$port.pid ] || stop flood$port; done'
	on pf "for file in delay_ms hold_tunnels hold_wire; do echo 0 >$METER/\$file; done"
	wait_for 120 is_idle
}

# neighbour_sends COUNT PORT...: one by one, so that each has a wait of its own.
neighbour_sends() {
	local port
	start_counting
	for port in "${@:2}"; do
		on vf2 start "send$port" cm-probe flood --port "$port" "$1" --rate 10 "$NOWHERE"
	done
	for port in "${@:2}"; do
		on vf2 finish "send$port" >/dev/null
	done
}

# neighbour_is_served COUNT PORT...: a wait of less than a turn would mean that the flood was none.
neighbour_is_served() {
	local port longest
	neighbour_sends "$@"
	await_on_the_wire 2 $(($1 * ($# - 1)))
	for port in "${@:2}"; do
		longest=$(read_meter "$port/2/longest")
		echo "port $port: all $1 of the neighbour's MADs left, and waited for at most $longest of the flooder's"
		expect_between "the longest wait on port $port" "$longest" "$TURN" "$LONGEST_WAIT"
	done
}

# has_waited_for PORT COUNT
has_waited_for() {
	[ "$(read_meter "$1/2/longest")" -gt "$2" ]
}

# neighbour_starves COUNT PORT...
neighbour_starves() {
	local port
	neighbour_sends "$@"
	for port in "${@:2}"; do
		wait_for 120 has_waited_for "$port" $((4 * LONGEST_WAIT))
		echo "port $port: $(read_meter "$port/2/served") of the neighbour's $1 MADs have been served," \
			"and one has waited for $(read_meter "$port/2/longest") of the flooder's"
	done
}

# neighbour_pings PORT SECONDS: its server is on the PF, since the flooder's own MADs are lost.
neighbour_pings() {
	local options=(-a "${NETWORKS[$1]}.100" -C 3 -V) status=0
	card_control heal
	on pf serve rping rping -s "${options[@]}"
	on vf2 timeout "$2" rping -c "${options[@]}" || status=$?
	on pf stop rping
	return "$status"
}

flood_on_the_c_code() {
	start_flood 1 1 2
	neighbour_starves 100 1 2
	neighbour_pings 1 60 || echo "port 1: the neighbour's rping failed"
}

# flood PORT...
flood() {
	local port
	start_flood 1 "$@"
	neighbour_is_served 100 "$@"
	for port; do
		neighbour_pings "$port" 200
	done
}

# burst COUNT: all of it is in the tunnel before the PF looks, so no later interrupt hides a lost turn.
burst() {
	start_counting
	set_meter hold_tunnels 1
	send 1 1 "$1"
	set_meter hold_tunnels 0
}

bursts() {
	local count
	for count in 16 17 32 500; do
		burst "$count"
		await_on_the_wire 1 "$count"
	done
}

# mass_reconnect AT_LEAST: the PF is too slow to serve any before the last has come.
mass_reconnect() {
	burst 1000
	wait_for 120 has_on_the_wire 1 "$1"
	wait_for 120 is_idle
	on_the_wire 1 >"$card/reconnected"
	echo "of 1000 REQs at once, $(<"$card/reconnected") left"
}

# fill_wire PORT LAST: 1,600 MADs and then LAST more, in parts that the tunnel can hold.
# The wire's ring has 2,047 places.
fill_wire() {
	local part
	start_counting
	set_meter hold_wire 1
	for part in 1 2 3 4; do
		send 1 "$1" 400
		wait_for 120 has_served "$1" 1 $((part * 400))
	done
	send 1 "$1" "$2"
	wait_for 120 is_idle
}

full_wire_on_the_c_code() {
	fill_wire 1 500
	wait_for 120 has_served 1 1 2100
	send 2 1 100
	wait_for 120 has_served 1 2 100
	set_meter hold_wire 0
	wait_for 120 is_idle
	echo "$(on_the_wire 2) of the neighbour's 100 MADs left, and $(on_the_wire 1) of the flooder's 2100"
	expect_between "the number of the neighbour's MADs that left" "$(on_the_wire 2)" 0 99
}

full_wire() {
	fill_wire 1 500
	send 2 1 100
	wait_for 120 has_on_the_wire 2 1
	wait_for 120 is_idle
	echo "with the wire's worker held, $(on_the_wire 2) of the neighbour's MADs left, and $(on_the_wire 1) of the flooder's"
	set_meter hold_wire 0
	await_on_the_wire 2 100
	await_on_the_wire 1 2100
	echo "then the rest of the neighbour's 100 left, and of the flooder's 2100"
	expect_module losses/ring_full=0
}

# No further MAD comes to wake the tunnel. The wire's ring holds them all.
unload_while_held_back() {
	fill_wire 2 400
	expect_between "the number of MADs served" "$(read_meter 2/1/served)" 1600 1999
	detach
	await_on_the_wire 1 2000
}

# switch_module 0|1
switch_module() {
	on pf "echo $1 >$ENABLED"
}

come_and_go() {
	start_flood 1 1 2
	attach
	neighbour_is_served 20 1 2
	switch_module 0
	neighbour_starves 1 1 2
	switch_module 1
	wait_for 60 has_served 1 2 1
	wait_for 60 has_served 2 2 1
	neighbour_is_served 20 1 2
	detach
	neighbour_starves 1 1 2
	attach
}

# The driver arms a new tunnel before it marks it active, and ignores an interrupt in between.
# That would leave the flooder's tunnel dead, so the flood pauses while the tunnels are made.
reload_driver() {
	start_flood 1 1 2
	on pf rmmod mlx4_ib
	on vf1 'signal flood1 STOP && signal flood2 STOP'
	on pf modprobe mlx4_ib
	await_module 120 state attached
	card_control link up
	on_each 'pf vf1 vf2' await port_is_active
	start_counting
	introduce_tunnels
	on vf1 'signal flood1 CONT && signal flood2 CONT'
	wait_for 60 has_served 1 1 100
	wait_for 60 has_served 2 1 100
	neighbour_is_served 20 1 2
}

has_been_reset() {
	[ "$(read_module functions/1/counters/reset)" != 0 ]
}

# On port 1 the flooder is held back from the wire, and on port 2 it is taking turns.
reset_the_flooder() {
	fill_wire 1 500
	start_flood 1 2
	card_kill vf1
	wait_for 120 has_been_reset
	set_meter hold_wire 0
	wait_for 120 is_freed 1
	start_counting
	send 2 1 100
	send 2 2 100
	await_on_the_wire 2 200
	# Its last REQs may have been in its tunnel at the reset, and last for one window.
	await_module 150 functions/1/entries/total 0
}

power_off() {
	start_flood 2 1 2
	expect_module state=attached
	echo 1<>"$card/pf.in"
	wait_for 300 test -s "$card/pf.status"
	card_power_off pf
	card_kill vf2
}

calm_check() {
	check "$@"
	(calm_down) || ktap_finished
}

ktap_print_header
ktap_set_plan 19
card_start || exit
CARD_CPUS=2 card_boot pf
card_boot vf1
card_boot vf2
require "the drivers load, and each port comes up" card_load_drivers
require "the meter loads" prepare
calm_check "C code: a flood starves the neighbour" flood_on_the_c_code
calm_check "C code: a mass reconnect" mass_reconnect $TUNNEL_RING
calm_check "C code: a flood fills the wire's ring" full_wire_on_the_c_code
require "the module attaches" attach
calm_check "two CPUs, both ports flooded: the neighbour is served" flood 1 2
calm_check "a guest that is alone loses nothing of a burst" bursts
calm_check "a mass reconnect loses no more than on the C code" mass_reconnect "$(<"$card/reconnected")"
calm_check "the wire's ring keeps room for the neighbour" full_wire
calm_check "MADs that were held back leave when the module does" unload_while_held_back
calm_check "the turns come and go with the module, under a flood" come_and_go
require "the PF gives up a CPU" on pf 'echo 0 >/sys/devices/system/cpu/cpu1/online'
calm_check "one CPU, InfiniBand flooded: the neighbour is served" flood 1
calm_check "one CPU, Ethernet flooded: the neighbour is served" flood 2
calm_check "the turns outlast a reload of mlx4_ib, under a flood" reload_driver
require "a VF is reset under its own flood" reset_the_flooder
check "the PF's host powers off under a flood" power_off
end
