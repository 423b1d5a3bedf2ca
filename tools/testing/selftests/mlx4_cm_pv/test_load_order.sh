#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module, mlx4_ib and devices of any kind may come and go in any order.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

require_programs busybox xz

VF_LINE="this is a virtual function; load the module on the physical function's host"
WRONG_BUILD_LINE="mlx4_ib is not the build that this module was made for, the C code keeps serving"

prepare_drivers() {
	local offset
	xz -dcf "$(modinfo -n mlx4_ib)" >right.ko
	cp right.ko wrong.ko
	# The build id follows its note's type and name.
	offset=$(LC_ALL=C grep -obUaP -m 1 '\x03\x00\x00\x00GNU\x00' wrong.ko | cut -d : -f 1)
	printf other | dd of=wrong.ko bs=1 seek=$((offset + 8)) conv=notrunc status=none
	# Without its last byte a signature goes unseen; a bad one would be refused.
	! grep -qa '~Module signature appended~' wrong.ko || truncate -s -1 wrong.ko
}

# with_driver right|wrong
with_driver() {
	[ ! -d /sys/module/mlx4_ib ] || rmmod mlx4_ib
	insmod "$1.ko"
}

# expect_served_by module|c DEVICE
expect_served_by() {
	local before
	before=$(standin c-entries "$2")
	cm-traffic open probe device="$2" vf=9 count=2 first=$((++probes * 10)) until=drep
	if [ "$1" = module ]; then
		expect_attrs "mlx4_$2" state=attached
		expect_c_entries 0 "$2"
	else
		expect_c_entries $((before + 2)) "$2"
	fi
}

module_before_mlx4_ib() {
	rmmod mlx4_ib
	load_module
	with_driver right
	standin create 0
	expect_log "mlx4_0: attached, took over 0 entries"
	expect_served_by module 0
	unload_module
	expect_served_by c 0
}

module_without_mlx4_ib() {
	rmmod mlx4_ib
	load_module
	unload_module
	expect_log
	with_driver right
}

mlx4_ib_removed_first() {
	attach
	cm-traffic open pending count=10 until=dreq
	standin destroy 0
	rmmod mlx4_ib
	sleep 120
	unload_module
	expect_log "mlx4_0: detached, device removed"
	with_driver right
}

mlx4_ib_reloaded() {
	attach
	standin destroy 0
	with_driver right
	standin create 0
	expect_served_by module 0
	# Handing back calls into the new copy.
	cm-traffic open live count=10
	unload_module
	close live
}

# This is how operators change num_vfs.
mlx4_core_reloaded() {
	attach
	standin destroy 0
	rmmod mlx4_ib mlx4_core
	modprobe mlx4_ib
	standin create 0
	cm-traffic open doomed count=10
	standin reset 0 1
	expect_mapped doomed 0
}

ib_cm_is_loaded() {
	[ ! -d /sys/module/ib_cm ] || rmmod ib_cm
	load_module
	[ -d /sys/module/ib_cm ] || fail "ib_cm is not loaded"
}

each_attach_is_announced() {
	# shellcheck disable=SC2016
	busybox uevent sh -c '[ -z "$CM_PV_STATE" ] || echo "$ACTION ${DEVPATH##*/} $CM_PV_STATE"' \
		>events &
	wait_for 10 grep -q "^[0-9a-f]* 15 *$! " /proc/net/netlink
	attach
	standin create 1 vf
	standin create 2
	wait_for 30 holds events "$(printf 'change mlx4_%s attached\n' 0 2)"
}

devices_come_and_go() {
	attach
	cm-traffic open live count=10
	standin create 1 master 126
	cm-traffic open doomed count=127 vf=0-126 device=1
	cm-traffic open pending count=10 first=100 device=1 until=req
	standin reset 1 3
	standin reprobe 1
	expect_log "mlx4_1: attached, took over 0 entries" "mlx4_1: detached, device removed" \
		"mlx4_1: attached, took over 0 entries"
	expect_attrs mlx4_1 entries/total=0 requests=0 functions/126/entries/peak=0
	expect_mapped doomed 0 device=1
	standin destroy 1
	sleep 120
	close live
}

create_others() {
	standin create 1 vf
	standin create 2 no-sriov
	standin create 3 other
}

expect_others_left_alone() {
	expect_attrs mlx4_1 state=virtual-function entries/total=0
	expect_attrs mlx4_2 state=no-sriov entries/total=0
	[ ! -e /sys/class/infiniband/mlx4_1/cm_pv/functions/0 ] || fail "a VF has functions"
	[ ! -e /sys/class/infiniband/other_3/cm_pv ] || fail "another vendor's device has cm_pv"
	expect_log "mlx4_1: $VF_LINE"
	standin create 0
	expect_served_by module 0
	mark_log
}

other_devices_before_the_module() {
	create_others
	load_module
	expect_others_left_alone
	unload_module
	expect_log "mlx4_0: detached, handed back 2 entries"
}

other_devices_after_the_module() {
	load_module
	create_others
	expect_others_left_alone
	standin destroy 1
	standin destroy 2
	standin destroy 3
	expect_log
}

wrong_build_before_the_module() {
	with_driver wrong
	standin create 0
	cm-traffic open live count=10
	expect_failure "Invalid module format" insert mlx4_cm_pv
	expect_log "$WRONG_BUILD_LINE"
	[ ! -e "$CM_PV" ] || fail "$CM_PV was left behind"
	expect_served_by c 0
	close live
	standin destroy 0
	with_driver right
}

wrong_build_after_the_module() {
	rmmod mlx4_ib
	load_module
	with_driver wrong
	standin create 0
	expect_attrs mlx4_0 state=wrong-build
	expect_served_by c 0
	expect_log "$WRONG_BUILD_LINE"

	standin destroy 0
	with_driver right
	standin create 0
	expect_served_by module 0
}

unloading_leaves_a_wrong_build_alone() {
	rmmod mlx4_ib
	load_module
	with_driver wrong
	standin create 0
	cm-traffic open live count=10
	unload_module
	expect_log "$WRONG_BUILD_LINE"
	close live
	standin destroy 0
	with_driver right
}

prepare_drivers
run_cases module_before_mlx4_ib module_without_mlx4_ib mlx4_ib_removed_first mlx4_ib_reloaded \
	mlx4_core_reloaded ib_cm_is_loaded each_attach_is_announced \
	devices_come_and_go other_devices_before_the_module other_devices_after_the_module \
	wrong_build_before_the_module wrong_build_after_the_module \
	unloading_leaves_a_wrong_build_alone
