#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A guest bonds two VFs of the ConnectX-3 model, one on each Ethernet port. When
# it fails over, its address moves to the function that has none of its entries.
# Its peer is the PF, on port 2.
#
# suite: long
# guest: none
# timeout: 3000

OUTCOMES='
Bonded VFs, DREQ     | guest is told | guest is told | guest is told
Bonded VFs, REJ      | guest is told | guest is told | guest is told
Bonded VFs, stranger | delivered     | delivered     | dropped'

LINK=eth,eth CARD_VFS=1,1,0
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_faults_lib.sh
. "$(dirname "$0")/card_faults_lib.sh"

GUEST=192.0.2.1 PEER=192.0.2.2 STRANGER=192.0.2.3

prepare() {
	on pf "load_driver num_vfs=$CARD_VFS && name_vfs"
	card_control link up
	on_each 'pf vf1' 'load_driver && await port_is_active'
	on vf1 "await port_is_active mlx4_1 && start_bond $GUEST"
	# Otherwise port 1 would answer for port 2's addresses.
	on pf 'echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore'
	on pf "start_network $PEER 2 && start_network $STRANGER 2 && modprobe ib_umad"
}

# await_address DEVICE: of the guest's two.
await_address() {
	on vf1 "await grep -qs :ffff: /sys/class/infiniband/$1/ports/1/gids/*"
	on vf1 await ping -c 1 "$PEER" >/dev/null
}

use_first_vf() {
	card_control link up 1
	on vf1 await ip link set bond type bond active_slave eth0
	await_address mlx4_0
}

fail_over() {
	card_control link down 1
	await_address mlx4_1
}

# count_in_tunnel FROM TO MESSAGE: by the LIDs of the tunnels' capture.
count_in_tunnel() {
	cm-probe list "$TUNNELS" | grep -c "^$* " || true
}

# has_passed COUNT FROM TO MESSAGE: more than so many.
has_passed() {
	[ "$(count_in_tunnel "${@:2}")" -gt "$1" ]
}

# The guest has a connection, and a request that its peer has yet to answer.
connect_and_fail_over() {
	use_first_vf
	on pf rm -f /tmp/disconnect
	on vf1 serve established cm-probe accept "$GUEST:7001"
	on pf start established cm-probe connect "$GUEST:7001" 0 --until /tmp/disconnect
	on vf1 await grep -q ^Established /tmp/established
	echo "$(last_id 0 pf RTU local) $(last_id 0 pf RTU remote)" >"$card/ids"
	on pf serve waiting cm-probe accept "$PEER:7002" --after 3600
	on vf1 start waiting cm-probe connect "$PEER:7002" 0
	on pf await grep -q ^ConnectRequest /tmp/waiting
	fail_over
}

# expect_told FAULT PROGRAM PATTERN
expect_told() {
	local outcome="guest is told"
	with_lib vf1 wait_for 30 grep -q "'$3'" "/tmp/$2" || outcome="guest is not told"
	on_each 'pf vf1' stop "$2"
	expect_outcome "$1" "$outcome"
}

has_judged() {
	has_passed "$1" 1 258 DREQ || { [ "$server" = module ] && [ "$(read_module losses/misaddressed)" != 0 ]; }
}

# It differs from the peer's in its source address alone.
strangers_dreq() {
	local before outcome=dropped
	before=$(count_in_tunnel 1 258 DREQ)
	on pf "cm-probe disconnect $(<"$card/ids") 0 ::ffff:$GUEST --port 2 --from-gid \$(await gid_index $STRANGER 2)"
	wait_for 60 has_judged "$before"
	! has_passed "$before" 1 258 DREQ || outcome=delivered
	expect_outcome "Bonded VFs, stranger" "$outcome"
}

peers_dreq() {
	on pf touch /tmp/disconnect
	expect_told "Bonded VFs, DREQ" established ^Disconnected
}

peers_rej() {
	on pf stop waiting
	expect_told "Bonded VFs, REJ" waiting 'event 8 with status 28'
}

faults() {
	require "$server: the guest connects, and its bond fails over" connect_and_fail_over
	check "$server: a stranger's DREQ" strangers_dreq
	check "$server: the peer disconnects" peers_dreq
	check "$server: the peer rejects a request" peers_rej
}

# request_of_stopped_guest NAME PORT
request_of_stopped_guest() {
	local requests
	requests=$(count_in_tunnel 1 257 REQ)
	on vf1 "serve $1 cm-probe accept $GUEST:$2 && signal $1 STOP"
	on pf start "$1" cm-probe connect "$GUEST:$2" 0
	wait_for 60 has_passed "$requests" 1 257 REQ
}

# The guest's ib_cm answers a resent REQ with an MRA, by the function that it came to. One request
# is resent before the fail-over, and one after it. The C code drops both REJs with or without a bond.
peer_gives_up() {
	local name first_mras second_mras rejs
	use_first_vf
	first_mras=$(count_in_tunnel 257 1 MRA)
	second_mras=$(count_in_tunnel 258 1 MRA)
	request_of_stopped_guest before 7003
	wait_for 60 has_passed "$first_mras" 257 1 MRA
	card_control fault drop REQ skip 1
	request_of_stopped_guest after 7004
	fail_over
	card_control heal
	wait_for 60 has_passed "$second_mras" 258 1 MRA
	for name in before after; do
		rejs=$(count_in_tunnel 1 258 REJ)
		on pf stop "$name"
		wait_for 30 has_passed "$rejs" 1 258 REJ
	done
	for name in before after; do
		on vf1 "signal $name CONT && ! finish $name" | grep 'rdma_accept: Invalid argument'
	done
}

only_the_stranger_is_lost() {
	expect_module {,functions/1/}losses/misaddressed=1
	on pf cat /sys/kernel/debug/mlx4_cm_pv/failures | grep 'function=1 .*cause=lost_misaddressed '
}

ktap_print_header
ktap_set_plan 13
card_start --tunnel-pcap "$TUNNELS" || exit
card_boot pf
card_boot vf1 vf1 vf2
require "the guest bonds its two VFs" prepare
on_both faults
check "module: the peer gives up its requests" peer_gives_up
check "module: only the stranger's MAD is counted as misaddressed" only_the_stranger_is_lost
end
