#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The stock drivers on the ConnectX-3 model, with all functions in one guest.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

# This rests on how QEMU filters capabilities, which it does not promise to keep.
sriov_is_visible() {
	on pf 'lspci -vv -d 15b3:1003 | grep "Single Root I/O Virtualization"'
	expect_eq "the number of VFs" "$(on pf 'lspci -d 15b3:1004 | wc -l')" 2
}

# The VFs are kept from the driver, since without a master they would wait in vain.
without_vfs() {
	# shellcheck disable=SC2016
	on pf 'for vf in $(lspci -Dd 15b3:1004 | cut -d " " -f 1); do
		echo none >/sys/bus/pci/devices/$vf/driver_override; done'
	on pf 'dmesg -C; load_driver debug_level=1 dyndbg=+p'
	on pf 'dmesg | grep "NOP command IRQ test passed"'
	on pf 'await port_is_active && start_ipoib 192.0.2.1'
	on pf serve rping rping -s -C 3 -V
	on pf timeout 200 rping -c -a 192.0.2.1 -C 3 -V
	on pf finish rping
}

link_follows_the_cable() {
	card_control link down
	on pf 'await eval ! port_is_active'
	card_control link up
	on pf await port_is_active
}

unload() {
	on pf rmmod mlx4_ib mlx4_core
	expect_eq "the failures logged" "$(on pf 'dmesg --level=err,warn | grep -i "mlx4.*\(fail\|error\)" || true')" ''
	card_control status | grep -x 'link: closed'
}

with_vfs() {
	on pf 'echo | tee /sys/bus/pci/devices/*/driver_override >/dev/null'
	on pf 'dmesg -C; load_driver num_vfs=2'
	on pf 'dmesg | grep "Running in master mode"'
	on pf 'dmesg | grep "Received reset from slave:2"'
	on pf 'await port_is_active mlx4_0 && await port_is_active mlx4_1 && await port_is_active mlx4_2'
}

module_tells_them_apart() {
	attach
	with_lib pf expect_attrs mlx4_1 state=virtual-function
	on pf 'echo 0000:03:00.0 | tee /sys/bus/pci/drivers/mlx4_core/{unbind,bind}'
	on pf await port_is_active mlx4_2
	detach
}

bad_requests() {
	expect_failure 'is not a request' card_control link sideways
	expect_failure NOTHING card_control fault drop NOTHING
	expect_failure 'another model' connectx3 serve "$card"
	card_control status
}

ktap_print_header
ktap_set_plan 8
CARD_LINK=10 card_start || exit
card_boot pf pf vf1 vf2
require "the guest sees SR-IOV" sriov_is_visible
check "the PF works without VFs" without_vfs
check "the link follows the cable" link_follows_the_cable
require "the drivers unload" unload
require "they load again, with two VFs" with_vfs
check "the module attaches to the PF alone, and a VF can be rebound" module_tells_them_apart
check "bad requests are refused, and leave the model running" bad_requests
end
