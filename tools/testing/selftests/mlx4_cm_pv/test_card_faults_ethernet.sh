#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The C code and the module meet the same faults on Ethernet, some of them under
# NVMe reads. Each VF's guest has bonded the ConnectX-3 model's two ports.
#
# suite: long
# guest: none
# timeout: 3000

OUTCOMES='
Dropped RTU           | server is not told    | server is told        | server is told
Timeout REJ           | server accepts nobody | server accepts nobody | server is told
SIDR                  | udaddy passes         | udaddy passes         | udaddy passes
Killed VF             | entry stays           | entry stays           | entry is freed
Rebooted guest        | first DREQ answered   | first DREQ answered   | first DREQ answered
NVMe, lost RTU        | reads resume          | reads resume          | reads resume
NVMe, cables pulled   | reads resume          | reads resume          | reads resume
NVMe, bond fails over | reads resume          | reads resume          | reads resume
NVMe, rebooted host   | reads resume          | reads resume          | reads resume'

LINK=eth,eth
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_faults_lib.sh
. "$(dirname "$0")/card_faults_lib.sh"

prepare() {
	on vf1 start_bond 192.0.2.1
	on vf2 start_bond "$SERVER"
	on vf2 serve_nvme "$SERVER"
}

# No keep-alive runs out, so only a DREQ can tell the target that a host has gone.
start_reads() {
	on vf1 connect_nvme "$SERVER" ,keep_alive_tmo=3000,reconnect_delay=2
	on vf1 keep_reading /dev/nvme0n1
	is_reading
}

is_reading() {
	# shellcheck disable=SC2016
	on vf1 'await grows /tmp/reads $(($(wc -l </tmp/reads) + 1))'
}

stop_reads() {
	on vf1 stop reads
	# shellcheck disable=SC2016
	expect_eq "the checksums read" "$(on vf1 sort -u /tmp/reads)" "$(on vf2 'head -c 256K $STORE/nvme | cksum')"
	on vf1 disconnect_nvme
}

# The target serves nothing until it has an RTU, so its second REP must be answered.
storage_without_rtu() {
	local requests
	requests=$(count_messages "$WIRE" REQ)
	card_control fault drop RTU count 1
	start_reads
	card_control faults | grep 'drop RTU count 1: 1 of'
	card_control heal
	reads_resume "NVMe, lost RTU" "$requests"
}

# reads_resume FAULT REQUESTS: over new connections, since there were so many REQs.
reads_resume() {
	local outcome="reads resume"
	is_reading || outcome="reads stop"
	has_more_than "$2" REQ
	stop_reads
	expect_outcome "$1" "$outcome"
}

cable_pulled() {
	local requests
	start_reads
	requests=$(count_messages "$WIRE" REQ)
	card_control link down
	on vf1 'await grep -qx connecting /sys/class/nvme/nvme0/state'
	card_control link up
	reads_resume "NVMe, cables pulled" "$requests"
}

# use_port PORT
use_port() {
	on_each 'vf1 vf2' "await ip link set bond type bond active_slave eth$(($1 - 1))"
}

fail_over() {
	local requests
	use_port 1
	start_reads
	requests=$(count_messages "$WIRE" REQ)
	card_control link down 1
	on_each 'vf1 vf2' await grep -qx eth1 /sys/class/net/bond/bonding/active_slave
	reads_resume "NVMe, bond fails over" "$requests"
	card_control link up 1
	use_port 1
}

new_guest() {
	on vf1 'load_driver && await port_is_active && start_bond 192.0.2.1'
	run_rping
}

rebooted_initiator() {
	local requests
	requests=$(count_messages "$WIRE" REQ)
	start_reads
	reads_resume "NVMe, rebooted host" "$requests"
}

faults() {
	check "$server: delayed, duplicated and lost MADs" survives_delay_and_duplicates
	check "$server: dropped RTU" dropped_rtu
	check "$server: timeout REJ" timeout_rej
	check "$server: SIDR" sidr SIDR on
	require "$server: a peer connects to vf1" connect_to_vf1 on
	require "$server: vf1 reads a disk" start_reads
	require "$server: killed VF" killed_vf
	card_boot vf1
	require "$server: a new guest takes the VF" new_guest
	check "$server: rebooted guest" rebooted_guest "Rebooted guest" on
	check "$server: NVMe with a rebooted host" rebooted_initiator
	check "$server: NVMe with a lost RTU" storage_without_rtu
	check "$server: NVMe with the cables pulled" cable_pulled
	check "$server: NVMe with a bond that fails over" fail_over
}

begin 30
require "the guests bond their ports, and vf2 serves a disk" prepare
on_both faults
end
