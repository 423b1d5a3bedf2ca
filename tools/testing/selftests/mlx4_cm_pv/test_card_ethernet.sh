#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module on an Ethernet port of the ConnectX-3 model.
#
# suite: test debug
# guest: none
# timeout: 3000

LINK=eth
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

rping_is_translated() {
	attach
	card_start_network
	run_rping
	ids_were_translated
}

nvme_read() {
	on vf2 serve_nvme "$SERVER"
	on vf1 connect_nvme "$SERVER" ,keep_alive_tmo=120
	expect_eq "the disk's checksum" "$(on vf1 checksum /dev/nvme0n1)" "$(on vf2 stored nvme)"
	on vf1 disconnect_nvme
	await_module 60 entries/established 0
	expect_module drops/{malformed,unknown_id,unknown_gid,over_quota,no_memory}=0
}

unload() {
	detach
	no_leak_on_the_pf
}

begin 5
require "rping's ids are translated" rping_is_translated
check "an NVMe disk is read" nvme_read
check "the module unloads" unload
end
