#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A KVM vCPU that never leaves its guest does not hold up a hand-over. The times
# that this prints are for reading; it asserts only that each hand-over ends.
#
# suite: long
# guest: --cpus 2 --qemu -cpu --qemu EPYC,check=off
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

ROUNDS=10

# cycle WHEN: prints the median times of insmod and rmmod.
cycle() {
	local round start loaded
	for ((round = 0; round < ROUNDS; round++)); do
		start=${EPOCHREALTIME/./}
		load_module
		loaded=${EPOCHREALTIME/./}
		expect_attrs mlx4_0 state=attached entries/total=100
		unload_module
		echo $(((loaded - start) / 1000)) >>"insmod-$1"
		echo $(((${EPOCHREALTIME/./} - loaded) / 1000)) >>"rmmod-$1"
	done
	echo "$1: insmod $(median "insmod-$1") ms, rmmod $(median "rmmod-$1") ms"
}

median() {
	sort -n "$1" | sed -n "$((ROUNDS / 2))p"
}

# guest_ticks PID: the time that a process has spent inside its guest.
guest_ticks() {
	awk '{ print $43 }' "/proc/$1/stat"
}

has_spun_since() {
	[ "$(guest_ticks "$1")" -gt $(($2 + 50)) ]
}

beside_a_spinning_vcpu() {
	local qemu ticks
	standin create 0
	cm-traffic open live count=100
	cycle idle

	# The firmware is one instruction at the reset vector, which jumps to itself.
	{ head -c 65520 /dev/zero && printf '\xeb\xfe' && head -c 14 /dev/zero; } >spin.rom
	modprobe kvm_amd
	qemu-system-x86_64 -accel kvm -nodefaults -display none -m 2 -bios spin.rom &
	qemu=$!
	wait_for 300 has_spun_since "$qemu" 0
	ticks=$(guest_ticks "$qemu")
	cycle spinning
	has_spun_since "$qemu" "$ticks" || fail "the vCPU did not spin meanwhile"
	close live
}

run_cases beside_a_spinning_vcpu
