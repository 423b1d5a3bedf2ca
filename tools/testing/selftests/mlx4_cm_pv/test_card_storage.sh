#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Clients and storage through the module, on a ConnectX-3 model that has a port
# of each kind.
#
# suite: long
# guest: none
# timeout: 3000

LINK=ib,eth
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

NETWORKS=([1]=192.0.2 [2]=198.51.100)

start_targets() {
	local port guest
	for port in 1 2; do
		for guest in 1 2; do
			on "vf$guest" start_network "${NETWORKS[port]}.$guest" "$port"
		done
	done
	on vf2 serve_nvme "${NETWORKS[@]/%/.2}"
	on vf2 serve_nfs
	on vf2 serve_iser "${NETWORKS[@]/%/.2}"
}

# through_module CASE: it passes, and the module made entries for vf1 meanwhile.
through_module() {
	local before
	before=$(read_module functions/1/counters/multiplexed)
	"$1"
	expect_between "MADs from vf1" "$(read_module functions/1/counters/multiplexed)" $((before + 1)) 100000
}

write_bandwidth() {
	local options=(-R -d mlx4_0 -i "$port" -n 20 -s 65536 -F -p $((18515 + port)))
	on vf2 serve bandwidth ib_write_bw "${options[@]}"
	on vf1 timeout 300 ib_write_bw "${options[@]}" "$SERVER" | grep -E '^ *65536 +20 '
	on vf2 finish bandwidth >/dev/null
}

# write_and_read FILE NAME_IN_STORE
write_and_read() {
	local written
	written=$(on vf1 write_random "$1")
	expect_eq "the checksum at the target" "$(on vf2 stored "$2")" "$written"
	expect_eq "the checksum read back" "$(on vf1 checksum "$1")" "$written"
}

nvme() {
	on vf1 connect_nvme "$SERVER" ,keep_alive_tmo=120
	write_and_read /dev/nvme0n1 nvme
	on vf1 disconnect_nvme
}

nfs() {
	on vf1 mount_nfs "$SERVER"
	on vf1 grep "'proto=rdma.*,addr=$SERVER'" /proc/mounts
	write_and_read "/mnt/file$port" "file$port"
	on vf1 umount /mnt
}

srp() {
	on vf2 serve_srp "$port" "$SERVER"
	on vf1 connect_srp "$port" "$SERVER" "$(on vf2 srp_target_guid)"
	write_and_read /dev/sda srp
	on vf1 disconnect_srp
}

iser() {
	on vf1 connect_iser "$SERVER"
	write_and_read /dev/sda iser
	on vf1 disconnect_iser
}

rds() {
	local sent
	on vf2 receive_rds "$SERVER"
	sent=$(on vf1 send_rds "${NETWORKS[port]}.1" "$SERVER")
	on vf2 await has_stored rds "'$sent'"
	on_each 'vf1 vf2' stop rds
}

# clients LINK PORT
clients() {
	local client
	port=$2 SERVER=${NETWORKS[$2]}.2
	for client in run_rping run_ucmatose run_udaddy write_bandwidth nvme nfs srp iser rds; do
		check "$1: ${client#run_}" through_module $client
	done
}

begin 23
require "the module attaches" attach
require "the targets start" start_targets
clients InfiniBand 1
clients Ethernet 2
check "the module dropped nothing" expect_module drops/{malformed,unknown_id,unknown_gid,over_quota,no_memory}=0
end
