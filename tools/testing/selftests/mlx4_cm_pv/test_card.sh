#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module on the ConnectX-3 model, between VFs in guests of their own.
#
# suite: test debug
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

same_id() {
	attach
	same_id_twice 0x0000abcd
	expect_module functions/{1,2}/counters/{multiplexed,demuxed}=1
}

rping_is_translated() {
	card_start_ipoib
	run_rping
	ids_were_translated
}

other_clients() {
	run_ucmatose
	run_udaddy
	expect_module drops/{malformed,unknown_id,unknown_gid,over_quota,no_memory}=0
}

# The connection is made on the C code, and goes to the module, back, and again.
hand_over_under_rping() {
	detach
	start_pinging vf1 7001
	attach
	is_pinging vf1 7001
	detach
	is_pinging vf1 7001
	attach
	stop_pinging vf1 7001
	expect_module drops/unknown_id=0
}

killed_guest() {
	hold_connection 7002
	await_module 60 functions/2/entries/established 1
	expect_module functions/1/entries/established=1
	on pf cat /sys/kernel/debug/mlx4_cm_pv/entries |
		grep "function=1 sl_cm_id=$(last_id 1 pf REQ local) pv_cm_id=$(last_id wire wire REQ local) "
	kill_vf1
	expect_module functions/1/entries/total=0 functions/2/entries/established=1
	expect_between "entries freed by the reset" "$(read_module functions/1/counters/reset)" 1 100
}

unload() {
	detach
	no_leak_on_the_pf
}

begin 8
require "two VFs send the same id, and each gets its own answer" same_id
require "rping's ids are translated" rping_is_translated
check "ucmatose and udaddy pass" other_clients
check "the module attaches and detaches under rping" hand_over_under_rping
check "a killed guest loses its entries, and its neighbour keeps its own" killed_guest
check "the module unloads" unload
end
