#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The C code and the module meet the same faults on an InfiniBand port of the
# ConnectX-3 model.
#
# suite: long
# guest: none
# timeout: 3000

OUTCOMES='
Dropped RTU        | server is not told    | server is told        | server is told
Timeout REJ        | server accepts nobody | server accepts nobody | server is told
SIDR               | udaddy fails          | udaddy fails          | udaddy passes
SIDR without a GRH | udaddy fails          | udaddy fails          | udaddy fails
Killed VF          | entry stays           | entry stays           | entry is freed
Rebooted guest     | first DREQ answered   | first DREQ answered   | first DREQ answered
Rebooted, no GRH   | first DREQ answered   | first DREQ answered   | first DREQ answered'

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_faults_lib.sh
. "$(dirname "$0")/card_faults_lib.sh"

new_guest() {
	on vf1 'load_driver && await port_is_active && start_network 192.0.2.1'
	run_rping
}

faults() {
	check "$server: delayed, duplicated and lost MADs" survives_delay_and_duplicates
	check "$server: dropped RTU" dropped_rtu
	check "$server: timeout REJ" timeout_rej
	check "$server: SIDR" sidr SIDR on
	check "$server: SIDR without a GRH" sidr "SIDR without a GRH" off
	require "$server: a peer connects to vf1" connect_to_vf1 off on
	require "$server: killed VF" killed_vf
	card_boot vf1
	require "$server: a new guest takes the VF" new_guest
	check "$server: rebooted guest" rebooted_guest "Rebooted guest" on
	check "$server: rebooted guest, no GRH" rebooted_guest "Rebooted, no GRH" off
}

begin 24
require "IPoIB comes up" card_start_network
on_both faults
end
