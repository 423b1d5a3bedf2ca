#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# VLANs on an Ethernet port of the ConnectX-3 model, through the module.
#
# suite: long
# guest: none
# timeout: 3000

LINK=eth
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

# vlans_of MESSAGE: the VLAN of the latest two on the wire.
vlans_of() {
	tshark -r "$WIRE" -Y "$1" -T fields -e vlan.id | tail -n 2 | sort -u
}

# connect_on VLAN
connect_on() {
	run_rping
	ids_were_translated
	expect_eq "the VLAN of the REQ and the REP" "$(vlans_of 'infiniband.cm.req || infiniband.cm.rep')" "$1"
	run_udaddy
	expect_eq "the VLAN of udaddy's datagrams" "$(vlans_of 'infiniband.bth.destqp > 1')" "$1"
}

untagged() {
	attach
	card_start_network
	connect_on ''
}

tcp() {
	on vf2 'start pingpong ibv_rc_pingpong -g 0 --iters 10 --events --chk && await listens_on_tcp'
	on vf1 timeout 200 ibv_rc_pingpong -g 0 --iters 10 --events --chk "$SERVER"
	on vf2 finish pingpong
}

guests_own() {
	on vf1 start_vlan 7 198.51.100.1
	on vf2 start_vlan 7 198.51.100.2
	SERVER=198.51.100.2 connect_on 7
	on_each 'vf1 vf2' ip link delete vlan7
}

set_by_the_host() {
	on pf ip link set eth0 vf 0 vlan 100
	on vf1 'await eval ! ping -c 1 -W 2' "$SERVER"
	on pf ip link set eth0 vf 1 vlan 100
	on vf1 await ping -c 1 "$SERVER"
	connect_on 100
}

wireshark_decodes() {
	expect_eq "the malformed frames" "$(tshark -r "$WIRE" -Y _ws.malformed)" ''
	expect_eq "the states of TCP's checksums" \
		"$(tshark -r "$WIRE" -o tcp.check_checksum:TRUE -Y tcp -T fields -e tcp.checksum.status | sort -u)" 1
}

begin 7
require "with no VLAN" untagged
check "a pair that meets over TCP" tcp
check "on a VLAN of the guests' own" guests_own
check "on a VLAN that the host sets" set_by_the_host
check "Wireshark decodes the capture" wireshark_decodes
end
