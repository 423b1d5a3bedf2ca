#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Two InfiniBand ports of the ConnectX-3 model, with one VF on each.
#
# suite: long
# guest: none
# timeout: 3000

LINK=ib,ib CARD_VFS=1,1,0
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

one_port_each() {
	expect_eq "the VFs' ports" "$(on_each 'vf1 vf2' ls /sys/class/infiniband/mlx4_0/ports | xargs)" "1 1"
	expect_eq "vf1's LID" "$(on vf1 cat /sys/class/infiniband/mlx4_0/ports/1/lid)" 0x1
	expect_eq "vf2's LID" "$(on vf2 cat /sys/class/infiniband/mlx4_0/ports/1/lid)" 0x3
}

across() {
	attach
	card_start_network
	run_rping
	cm-probe list "$WIRE" | grep '^1 3 REQ '
	cm-probe list "$WIRE" | grep '^3 1 REP '
	run_udaddy
}

without_grh() {
	card_control grh off
	run_rping
	card_control grh on
}

cable() {
	card_control link down 2
	on vf2 'await eval ! port_is_active'
	on vf1 port_is_active
	card_control link up 2
	on vf2 await port_is_active
	on vf1 await ping -c 1 "$SERVER"
	run_rping
	expect_module drops/{malformed,unknown_id,unknown_gid,over_quota,no_memory}=0
}

begin 6
check "each VF has one port" one_port_each
require "connections cross between the ports" across
check "they do so without a GRH" without_grh
check "a cable takes only its own port down, and comes back" cable
end
