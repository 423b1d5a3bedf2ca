#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# scripts/passthrough's checks and QEMU command line, on a mock sysfs tree and
# with a mock QEMU. No device is touched.
#
# suite: test
# guest: none

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

PF=0000:03:00.0 VF1=0000:03:00.1 VF2=0000:03:00.2

# add_device ADDRESS DEVICE_ID DRIVER GROUP
add_device() {
	mkdir -p "$1" "$groups/$4/devices"
	put "$1/vendor" 0x15b3
	put "$1/device" "$2"
	ln -s "../../drivers/$3" "$1/driver"
	join_group "$1" "$4"
	touch "$MOCK_ROOT/dev/vfio/$4"
}

join_group() {
	rm -f "$groups"/*/devices/"$1"
	ln -sfn "$groups/$2" "$1/iommu_group"
	ln -s "$PWD/$1" "$groups/$2/devices/"
}

# Makes a host that lacks nothing, and enters its directory of PCI devices.
mock_host() {
	MOCK_ROOT=$(mktemp -d)
	groups=$MOCK_ROOT/sys/kernel/iommu_groups
	CM_PV=$MOCK_ROOT/sys/bus/pci/devices/$PF/infiniband/mlx4_0/cm_pv
	export MOCK_ROOT CM_PV PATH=$MOCK_ROOT:$PATH
	mkdir -p "$MOCK_ROOT/dev/vfio" "$CM_PV/counters"
	cd "$MOCK_ROOT/sys/bus/pci/devices" || return
	put "$CM_PV/state" attached
	put "$CM_PV/counters/multiplexed" 100
	add_device "$PF" 0x1003 mlx4_core 10
	add_device "$VF1" 0x1004 vfio-pci 11
	add_device "$VF2" 0x1004 vfio-pci 12
	ln -s ../"$PF" "$VF1"/physfn
	ln -s ../"$PF" "$VF2"/physfn
	ln -s ../"$VF1" "$PF"/virtfn0
	ln -s ../"$VF2" "$PF"/virtfn1

	# Records its arguments and its job, and ends as a guest would.
	cat >"$MOCK_ROOT/qemu-system-x86_64" <<-'MOCK'
		#!/bin/bash
		[[ $* =~ job=([^ ]+) ]] || exit
		job=${BASH_REMATCH[1]}
		name=$(<"$job/hostname")
		{ echo "$*"; cat "$job/run"; } >"$MOCK_ROOT/$name"
		echo "${MULTIPLEXED:-108}" >"$CM_PV/counters/multiplexed"
		[ "$name" != "${FAILING:-}" ]
		echo $? >"$job/status"
	MOCK
	chmod +x "$MOCK_ROOT/qemu-system-x86_64"
}

passthrough() {
	/project/scripts/passthrough "$@"
}

# expect_error VERB VFS TEXT...
expect_error() {
	local output text
	! output=$(passthrough "$1" "$2" 2>&1) || fail "'$1 $2' succeeded"
	for text in "${@:3}"; do
		[[ $output == *"$text"* ]] || fail "'$text' is not in: $output"
	done
}

# expect_refusal VFS TEXT...: and no guest boots.
expect_refusal() {
	expect_error demo "$@"
	expect_failure '^$' compgen -G "$MOCK_ROOT/vf[0-9]"
}

# expect_guest NAME TEXT...
expect_guest() {
	local text
	for text in "${@:2}"; do
		grep -qF -- "$text" "$MOCK_ROOT/$1" || fail "'$text' is not in: $(<"$MOCK_ROOT/$1")"
	done
	expect_eq "$1's VFs" "$(grep -o vfio-pci "$MOCK_ROOT/$1")" vfio-pci
}

bad_lists() {
	expect_refusal '' 'name one VF or two, as in PCI='
	expect_refusal "$VF1,mlx4_0" "'mlx4_0' is not a PCI address"
	expect_refusal "$VF1,$VF2,$PF" 'not 3'
	expect_refusal "$VF1,03:00.1" "$VF1 is named twice"
	expect_refusal 04:00.1 '0000:04:00.1: there is no such PCI device'
}

physical_function() {
	expect_refusal "$PF" "$PF: this is a physical function, and QEMU hides SR-IOV"
	put "$PF"/device 0x1007
	expect_refusal "$VF1","$PF" "$PF: this is a physical function"
}

other_device() {
	put "$VF1"/device 0x1018
	rm "$VF2"/physfn
	expect_refusal "$VF1","$VF2" "$VF1: its id is 15b3:1018" "$VF2: its physical function is not on this"
}

different_cards() {
	ln -sfn ../0000:04:00.0 "$VF2"/physfn
	expect_refusal "$VF1","$VF2" 'on different cards'
}

driver_binding() {
	ln -sfn ../../drivers/mlx4_core "$VF1"/driver
	rm "$VF2"/driver
	expect_refusal "$VF1","$VF2" "$VF1: it is bound to mlx4_core" "$VF2: it is bound to no driver"
}

no_iommu() {
	rm "$VF1"/iommu_group "$MOCK_ROOT/dev/vfio/12"
	expect_refusal "$VF1","$VF2" "$VF1: it has no IOMMU group" "$VF2: /dev/vfio/12 is missing"
}

shared_iommu_group() {
	join_group "$VF2" 11
	passthrough check "$VF1"
	expect_refusal "$VF1","$VF2" "with $VF2, so they cannot go to two guests"
	join_group "$PF" 11
	expect_refusal "$VF1" "group 11 with $PF, which mlx4_core is using"
}

module_not_attached() {
	put "$CM_PV/state" wrong-build
	expect_refusal "$VF1" 'state is wrong-build, not attached'
	rm -r "$CM_PV"
	expect_refusal "$VF1" 'mlx4_cm_pv is not loaded'
	rm -r "$PF"/infiniband
	expect_refusal "$VF1" "run 'modprobe mlx4_ib'"
}

two_guests() {
	local output
	output=$(passthrough demo 03:00.1,"$VF2")
	expect_eq "the verdict" "$output" 'Every step passed, and the module multiplexed 8 MADs meanwhile.'
	expect_guest vf1 "-device vfio-pci,host=$VF1" '-nic none' ADDRESS=192.0.2.1 "'192.0.2.1' 'server'"
	expect_guest vf2 "-device vfio-pci,host=$VF2" '-nic none' ADDRESS=192.0.2.2 "'192.0.2.1' 'client'"
}

one_guest() {
	passthrough demo "$VF2" >/dev/null
	expect_guest vf2 "-device vfio-pci,host=$VF2" "'192.0.2.2' 'both'"
}

prompt() {
	expect_error shell "$VF1","$VF2" 'a prompt takes one VF'
	passthrough shell "$VF1"
	expect_guest vf1 "-device vfio-pci,host=$VF1" 'bash -i'
}

failed_demo() {
	MULTIPLEXED=100 expect_error demo "$VF1" 'the module saw none of their MADs'
	FAILING=vf1 expect_error demo "$VF1","$VF2" 'a guest failed'
	FAILING=vf2 expect_error demo "$VF1","$VF2" 'a guest failed'
}

on_mock_host() {
	mock_host
	"$1"
	rm -r "$MOCK_ROOT"
}

cases=(bad_lists physical_function other_device different_cards driver_binding no_iommu
	shared_iommu_group module_not_attached two_guests one_guest prompt failed_demo)
ktap_print_header
ktap_set_plan ${#cases[@]}
for name in "${cases[@]}"; do
	check "$name" on_mock_host "$name"
done
ktap_finished
