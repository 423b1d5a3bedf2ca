#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fifty attaches and detaches under 10,000 live connections and steady new ones.
#
# suite: long
# guest: --cpus 2
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

fifty_cycles() {
	local cycle
	standin create 0
	cm-traffic open infiniband count=5000 vf=0-31
	cm-traffic open roce count=5000 vf=32-63 port=2 link=roce
	start new-infiniband churn vf=0-31 first=1000
	start new-roce churn vf=32-63 first=1000 port=2 link=roce
	for ((cycle = 0; cycle < 50; cycle++)); do
		load_module
		expect_attrs mlx4_0 state=attached
		unload_module
	done
	load_module
	stop new-infiniband new-roce
	expect_eq "the number of attaches" "$(count_log "mlx4_0: attached")" 51
	expect_eq "the number of detaches" "$(count_log "mlx4_0: detached")" 50
	expect_eq "the number of lines" "$(count_log "")" 101

	close infiniband
	close roce port=2 link=roce
	wait_for 130 holds "$CM_PV/entries/total" 0
	wait_for 130 holds "$CM_PV/requests" 0
	expect_c_entries 0
}

run_cases fifty_cycles
