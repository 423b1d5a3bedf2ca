#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# One connection on the ConnectX-3 model outlives many loads of the module, and
# another outlives many clients that end without a DREQ.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

ENTRIES=/sys/kernel/debug/mlx4_cm_pv/entries
ROUNDS=50
TAINT_LIVEPATCH=15
QUOTA=3 KILLS=7

# entry_of VF MESSAGE: how the listing begins the entry that the VF's latest such message made.
entry_of() {
	echo "function=$1 sl_cm_id=$(last_id "$1" pf "$2" local) pv_cm_id=$(last_id wire wire "$2" local) "
}

# Each MAD passes a tunnel on its way out, and another on its way in.
has_lost_no_mad() {
	[ "$(cm-probe list "$TUNNELS" | wc -l)" = $((2 * $(cm-probe list "$WIRE" | wc -l))) ]
}

# Short connections come and go meanwhile, so that MADs meet the hand-overs too.
load_and_unload() {
	local client server round
	start_pinging vf1 7001
	client=$(entry_of 1 REQ)
	server=$(entry_of 2 REP)
	on vf2 serve short_server rping -s -P -p 7002
	on vf1 "start short_clients sh -ec 'until [ -e /tmp/enough ]; do rping -c -a $SERVER -p 7002 -C 1 -V; done'"
	on pf "cp \$MODULES/mlx4_cm_pv.ko /tmp/ && dmesg --clear"
	for ((round = 1; round <= ROUNDS; round++)); do
		on pf "insmod /tmp/mlx4_cm_pv.ko && cat $ENTRIES && rmmod mlx4_cm_pv" >"$card/entries"
		grep -qF "$client" "$card/entries" || fail "round $round: the client's entry is lost"
		grep -qF "$server" "$card/entries" || fail "round $round: the server's entry is lost"
	done
	on vf1 'touch /tmp/enough && finish short_clients' >"$card/clients" || fail "$(tail "$card/clients")"
	on vf2 stop short_server
	is_pinging vf1 7001
	stop_pinging vf1 7001
	wait_for 60 has_lost_no_mad
	echo "$(count_messages "$WIRE" RTU) connections were made in $ROUNDS rounds"
	expect_eq "the module's warnings" "$(on pf dmesg --level=err,warn | sed -n '/ taint/d; /mlx4_cm_pv/p')" ''
}

no_livepatch_taint() {
	expect_eq "the taint K" $(($(on pf cat /proc/sys/kernel/tainted) >> TAINT_LIVEPATCH & 1)) 0
}

default_quota() {
	local guest qps
	attach
	expect_module qp_lookup=1
	for guest in pf vf1; do
		qps=$(on "$guest" ibv_devinfo -v | awk '$1 == "max_qp:" { print $2 }')
		echo "$guest may have $qps QPs, and the quota is $(read_module functions/1/quota)"
		expect_between "the quota" "$(read_module functions/1/quota)" $((qps + 1)) $((4 * qps))
	done
}

# The oldest client is stopped meanwhile, only to spare the host's CPUs.
killed_clients() {
	local kill oldest
	# The connections of the rounds above are still closing.
	on pf "echo 1 >/sys/class/infiniband/mlx4_0/cm_pv/functions/1/flush"
	on pf "echo $QUOTA >/sys/class/infiniband/mlx4_0/cm_pv/functions/1/quota"
	start_pinging vf1 7003
	oldest=$(entry_of 1 REQ)
	on vf1 signal client7003 STOP
	on vf2 serve victims_server rping -s -P -p 7004
	card_control fault drop DREQ at tunnel from 1
	for ((kill = 1; kill <= KILLS; kill++)); do
		on vf1 start victim rping -c -a "$SERVER" -p 7004 -v
		on vf1 await grep -q "'ping data'" /tmp/victim || fail "client $kill did not connect"
		on vf1 'signal victim KILL && await test -s /tmp/victim.status'
	done
	expect_between "the DREQs lost" "$(card_control faults | sed 's/.*: \([0-9]*\) of .*/\1/')" "$KILLS" 1000
	card_control heal

	on pf grep "' function=1 '" "$ENTRIES" | tee "$card/entries"
	grep -F "$oldest" "$card/entries" | grep -q 'state=established .* qp=held'
	expect_eq "the entries whose QP is gone" "$(grep -c ' qp=gone' "$card/entries")" $((QUOTA - 1))
	expect_module functions/1/{live=1,entries/total="$QUOTA"} drops/over_quota=0
	on vf1 signal client7003 CONT
	is_pinging vf1 7003
	stop_pinging vf1 7003
}

begin 7
require "IPoIB comes up" card_start_network
check "$ROUNDS rounds of insmod and rmmod under rping lose nothing" load_and_unload
check "the kernel is not tainted K" no_livepatch_taint
require "the default quota is above the number of QPs" default_quota
check "killed clients lock nobody out, and the oldest still disconnects" killed_clients
end
