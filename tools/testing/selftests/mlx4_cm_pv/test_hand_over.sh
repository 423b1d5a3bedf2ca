#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Connections outlive a hand-over, whatever the driver is doing at that moment.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

preload grep ip rdma

# The function behind kmalloc(), which kernels keep renaming.
KMALLOC=$(grep -owE -m 1 '(__kmalloc_cache|kmalloc_trace|kmem_cache_alloc_trace)(_noprof)?$' /proc/kallsyms)

# sleep_in FUNCTION COMMAND...: the command's MAD falls asleep in its handler's call of that.
sleep_in() {
	put "$STANDIN/stall_in" "$1"
	standin stall
	trap 'standin resume 2>/dev/null || true; end_jobs' EXIT
	"${@:2}" stalled=yes &
	sleeper=$!
	wait_for 30 holds "$STANDIN/asleep" Y
}

# is_held_up_by_sleeper COMMAND...: it ends only once the sleeper has woken.
is_held_up_by_sleeper() {
	rm -f ended
	{ "$@" && : >ended; } &
	sleep 10
	[ ! -e ended ] || fail "$* did not wait for the call that is asleep"
	standin resume
	wait "$sleeper"
	wait $!
}

a_call_asleep_in_the_c_code_holds_up_insmod() {
	local port
	standin create 0
	for port in 1 2; do
		sleep_in "$KMALLOC" cm-traffic open "late-$port" until=req role=active first="$port" port="$port"
		is_held_up_by_sleeper load_module
		expect_attrs mlx4_0 state=attached entries/total="$port"
		expect_c_entries 0
		cm-traffic advance "late-$port" port="$port"
		unload_module
	done
	load_module
	close late-1
	close late-2 port=2
}

# Only the record of its REQ can lead a timeout REJ to its function.
so_does_one_from_the_wire() {
	local port
	standin create 0
	for port in 1 2; do
		sleep_in "$KMALLOC" send 0 in req vf=5 local="$port" port="$port"
		is_held_up_by_sleeper load_module
		send 0 in rej local="$port" remote=1000000 reason=4 port="$port"
		expect_eq "the timeout REJ's receiver" "$receiver" 5
		unload_module
	done
}

a_call_asleep_in_the_module_holds_up_rmmod() {
	attach
	sleep_in cm_pv_alloc_page cm-traffic open late until=req role=active
	is_held_up_by_sleeper rmmod mlx4_cm_pv
	expect_c_entries 1
	close late
}

# begin_probe: it stops between the C code's tables and the driver's queues.
begin_probe() {
	put "$STANDIN/probe_ms" 10000
	standin create 0 &
	wait_for 5 test -e /sys/class/infiniband/mlx4_0
	sleep 1
}

insmod_waits_for_a_probe() {
	begin_probe
	load_module
	expect_attrs mlx4_0 state=attached
	wait $!
	cm-traffic open live count=10
	expect_attrs mlx4_0 entries/total=10
}

rmmod_waits_for_a_probe() {
	load_module
	begin_probe
	unload_module
	wait $!
	cm-traffic open live count=10
	expect_c_entries 10
}

a_probe_that_fails_is_survived() {
	put "$STANDIN/probe_fails" Y
	begin_probe
	load_module
	! wait $! || fail "the probe did not fail"
	expect_log
	expect_failure "Input/output" standin create 0
	expect_log "mlx4_0: attached, took over 0 entries" "mlx4_0: detached, device removed"
}

# open_some: connections at each stage of life, and a quota of the operator's.
open_some() {
	attach
	cm-traffic open live vf=1-2 count=200 until=each
	put "$CM_PV/functions/2/quota" 500
}

the_switch_keeps_everything() {
	local before
	open_some
	before=$(describe)
	hand_back
	hand_back
	expect_attrs mlx4_0 state=detached lost=0
	# The other 20 have had only their REQ from the wire, which makes no entry.
	expect_c_entries 180
	take_over
	take_over
	expect_log "mlx4_0: detached, handed back 180 entries" "mlx4_0: attached, took over 180 entries"
	expect_eq "the map" "$(describe)" "$before"
	expect_c_entries 0
	close live
}

a_device_that_comes_while_it_is_off_waits_for_it() {
	load_module
	hand_back
	standin create 0
	cm-traffic open live count=10
	expect_attrs mlx4_0 state=detached
	take_over
	expect_attrs mlx4_0 state=attached entries/total=10
	close live
}

# The mode can change only once the kernel has finished with every other namespace.
set_namespace_mode() {
	rdma system set netns "$1" 2>/dev/null
}

a_move_to_another_namespace_keeps_everything() {
	local before
	wait_for 30 set_namespace_mode exclusive
	trap 'ip -all netns delete >/dev/null; wait_for 30 set_namespace_mode shared' EXIT
	ip netns attach first 1
	ip netns add second
	# The clock leaps at each first look at a path of the host, and at each link there.
	touch -ch /usr/sbin/ip /var/run
	ip netns exec second rdma dev >/dev/null
	open_some
	before=$(describe)
	rdma dev set mlx4_0 netns second
	[ ! -e "$CM_PV" ] || fail "the device did not move"
	ip netns exec second rdma dev set mlx4_0 netns first
	expect_eq "the map" "$(describe)" "$before"
	close live
}

# reset_while_handed_back: function 1 is reset, and connects again, on the C code.
reset_while_handed_back() {
	attach
	cm-traffic open dead vf=1 count=10
	cm-traffic open live vf=2 count=10
	hand_back
	cat "$CM_PV/saved" >records
	standin reset 0 1
	cm-traffic open reborn vf=1 count=5 first=100
}

expect_only_the_living() {
	expect_attrs mlx4_0 functions/1/entries/total=5 functions/2/entries/established=10
	expect_mapped dead 0
	close reborn
	close live
}

a_reset_is_heard_while_it_is_off() {
	reset_while_handed_back
	take_over
	expect_only_the_living
}

and_the_next_module_does_not_bring_the_dead_back() {
	reset_while_handed_back
	unload_module
	load_module
	cat records >"$CM_PV/saved"
	expect_only_the_living
}

a_reset_is_heard_while_insmod_waits() {
	standin create 0
	cm-traffic open dead vf=1 count=10
	sleep_in "$KMALLOC" cm-traffic open late vf=2 until=req role=active
	load_module &
	wait_for 30 test -e "$CM_PV"
	sleep 1
	standin reset 0 1
	standin resume
	wait $!
	expect_attrs mlx4_0 functions/1/entries/total=0 functions/2/entries/total=1
}

# 7.2's C code has no timer on a handshake, so it looks like a live connection.
an_inherited_handshake_keeps_its_deadline() {
	standin create 0
	cm-traffic open abandoned count=10 role=active until=req
	load_module
	sleep 55
	expect_mapped abandoned 10
	sleep 120
	if c_code_times_handshakes; then
		expect_mapped abandoned 0
	else
		expect_mapped abandoned 10
	fi
}

run_cases a_call_asleep_in_the_c_code_holds_up_insmod so_does_one_from_the_wire \
	a_call_asleep_in_the_module_holds_up_rmmod \
	insmod_waits_for_a_probe rmmod_waits_for_a_probe a_probe_that_fails_is_survived \
	the_switch_keeps_everything a_device_that_comes_while_it_is_off_waits_for_it \
	a_reset_is_heard_while_it_is_off and_the_next_module_does_not_bring_the_dead_back \
	a_reset_is_heard_while_insmod_waits an_inherited_handshake_keeps_its_deadline \
	a_move_to_another_namespace_keeps_everything
