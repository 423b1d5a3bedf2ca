#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# MADs that the map passes and mlx4_ib then loses. The model's third VF has no
# guest. test_card_bond.sh has the MAD that is addressed to the wrong function.
#
# suite: long
# guest: none
# timeout: 3000

LINK=ib,eth CARD_VFS=3
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

IOV=/sys/class/infiniband/mlx4_0/iov
ETHERNET_SERVER=198.51.100.2
# Of MLX4_NUM_TUNNEL_BUFS, one stays empty.
TUNNEL_RING=511

# expect_loss FUNCTION CAUSE COUNT
expect_loss() {
	await_module 60 "functions/$1/losses/$2" "$3"
	expect_module "losses/$2=$3"
	on pf cat /sys/kernel/debug/mlx4_cm_pv/failures | grep -m 1 "function=$1 .*cause=lost_$2 "
}

prepare() {
	attach
	on vf1 modprobe ib_umad
	on vf1 start_network 198.51.100.1 2
	on vf2 start_network "$ETHERNET_SERVER" 2
	SERVER=$ETHERNET_SERVER run_rping
	expect_module losses/{misaddressed,ring_full,tunnel_down,pkey,vlan,other}=0
}

vlan() {
	on vf1 ip neighbour replace "$ETHERNET_SERVER" dev eth0 lladdr 02:00:00:00:01:02
	on pf ip link set eth0 vf 1 vlan 100
	card_control fault drop REQ skip 1
	on vf1 start connect cm-probe connect "$ETHERNET_SERVER:7002" 0
	expect_loss 2 vlan 1
	on vf1 stop connect
	card_control heal
}

pkey() {
	local index
	index=$(on pf "ls -d $IOV/*/ports/1/pkey_idx/0 | sed -n 3p")
	on pf "echo none >$index"
	on vf1 cm-probe flood 3 1 "$(gid_of vf2)"
	expect_loss 2 pkey 3
	on pf "echo 0 >$index"
}

has_guid() {
	card_control status | grep -q "^function 3: free, GUID 0x0*$1"
}

tunnel_down() {
	on pf "echo 1234 >$IOV/ports/1/admin_guids/3"
	wait_for 60 has_guid 1234
	on pf await grep -q :1234 "$IOV/ports/1/gids/3"
	on vf1 cm-probe flood 3 1 fe80::1234
	expect_loss 3 tunnel_down 3
}

# In parts, lest vf1's own tunnel overflow.
ring_full() {
	local part gid before
	gid=$(gid_of vf2)
	before=$(read_module functions/2/counters/demuxed)
	card_control tunnel stall 2
	for part in 1 2 3; do
		on vf1 cm-probe flood 200 1 "$gid"
		await_module 120 functions/2/counters/demuxed $((before + 200 * part))
	done
	expect_loss 2 ring_full $((600 - TUNNEL_RING))
	card_control tunnel run 2
}

begin 7 --vfs 3
require "a clean connection loses nothing" prepare
check "a P_Key that the function lacks" pkey
check "a tunnel that is down" tunnel_down
check "a full ring" ring_full
check "a VLAN other than the host set" vlan
end
