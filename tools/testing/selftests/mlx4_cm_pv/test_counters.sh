#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each file in sysfs and debugfs follows the traffic, and no other moves.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# Prints NAME=VALUE for each counter of a directory that is not zero.
nonzero() {
	(cd "$CM_PV/$1" && grep -r -v -x 0 entries counters drops | tr : = | sort | xargs)
}

# expect_only NAME=VALUE...: for the device and function 1 alike.
expect_only() {
	local expected
	expected=$(printf '%s\n' "$@" | sort | xargs)
	expect_eq "the device" "$(nonzero .)" "$expected"
	expect_eq "function 1" "$(nonzero functions/1)" "$expected"
	expect_eq "function 2" "$(nonzero functions/2)" ""
}

# expect_one STATE OUT IN [NAME=VALUE...]: one entry, after so many MADs each way.
expect_one() {
	local demuxed=()
	[ "$3" = 0 ] || demuxed=("counters/demuxed=$3")
	expect_only "entries/$1=1" entries/{total,peak}=1 "counters/multiplexed=$2" "${demuxed[@]}" "${@:4}"
}

layout() {
	local expected=(
		entries/{req_sent,rep_rcvd,mra_sent,rep_sent,presumed,established}
		entries/{closing,sidr,inherited,total,peak}
		counters/{multiplexed,demuxed,evicted,expired,reset,flushed}
		counters/{established,resends,unknown_dreqs}
		drops/{malformed,unknown_id,unknown_gid,over_quota,no_memory}
		rejects_{sent,received}/{no_listener,stale,timeout,consumer,redirect,no_resources,other}
		timeouts/{req,mra,rep,dreq,sidr_req}
		losses/{misaddressed,ring_full,tunnel_down,pkey,vlan,other}
		setup/{10ms,100ms,1s,10s,100s,longer,sum_ms}
	)
	standin create 0 master 2
	load_module
	expect_eq "the list of files" "$(find "$CM_PV" -type f -printf '%P\n' | sort)" "$(
		{
			printf '%s\n' state requests lost memory_needed qp_lookup saved "${expected[@]}"
			printf '%s\n' functions/{0,1,2}/{quota,quota_override,live,vlans,flush,clear}
			printf 'functions/0/%s\n' "${expected[@]}"
			printf 'functions/1/%s\n' "${expected[@]}"
			printf 'functions/2/%s\n' "${expected[@]}"
		} | sort
	)"
	expect_only
}

an_active_life() {
	attach
	send 0 out req local=10
	pv=$local_id
	expect_one req_sent 1 0
	send 0 in rep local=7 remote="$pv"
	expect_one rep_rcvd 1 1
	send 0 out rtu local=10 remote=7
	expect_one established 2 1 counters/established=1
	disconnect 1 10
	expect_one closing 3 2 counters/established=1
	sleep 40
	expect_only entries/peak=1 counters/{multiplexed=3,demuxed=2,established=1,expired=1}
}

a_passive_life() {
	attach
	send 0 in req local=7
	expect_attrs mlx4_0 requests=1
	expect_only counters/demuxed=1
	send 0 out rep local=10 remote=7
	expect_one rep_sent 1 1
	sleep 120
	expect_one presumed 1 1
	standin reset 0 1
	wait_for 10 holds "$CM_PV/entries/total" 0
	expect_only entries/peak=1 counters/{multiplexed,demuxed,reset}=1
	wait_for 10 holds "$CM_PV/requests" 0
}

eviction_and_flush() {
	attach quota=1
	send 0 out sidr_req local=9
	expect_one sidr 1 0
	send 0 out mra local=10 remote=7
	expect_only entries/{mra_sent,total,peak}=1 counters/{multiplexed=2,evicted=1}
	expect_failure "Invalid argument" put "$CM_PV/functions/1/flush" 0
	expect_failure "Invalid argument" put "$CM_PV/functions/1/flush" all
	put "$CM_PV/functions/2/flush" 1
	expect_attrs mlx4_0 entries/total=1
	put "$CM_PV/functions/1/flush" 1
	expect_only entries/peak=1 counters/{multiplexed=2,evicted=1,flushed=1}
}

# test_no_memory.sh sees no_memory change.
drops() {
	attach quota=1
	hold_qps 1 1
	send 0 out req local=10 qpn="$(qpn 1 1)"
	send "$ENOMEM" out req local=11
	send "$EINVAL" out dreq local=11
	send "$EINVAL" out req local=10 method=1
	expect_only entries/{req_sent,total,peak}=1 counters/multiplexed=1 \
		drops/{over_quota,unknown_id,malformed}=1

	# These name no function.
	send "$ENOENT" in rtu local=7 remote=0x80000000
	send "$ENOENT" in req local=7 vf=100
	expect_attrs mlx4_0 drops/{unknown_id=2,unknown_gid=1} \
		functions/{0,1}/drops/unknown_gid=0 functions/{0/drops/unknown_id=0,1/drops/unknown_id=1}
}

each_load_starts_from_zero() {
	attach
	connect 1 10
	hand_back
	expect_attrs mlx4_0 state=detached entries/total=0
	[ ! -e "$CM_PV/functions/1" ] || fail "a detached device has functions"
	unload_module
	load_module
	expect_only entries/{inherited,total,peak}=1
}

the_list_shows_each_entry() {
	local first expires
	attach
	standin create 1
	connect 1 10
	first=$pv
	send 0 out req device=1 vf=2 local=11
	expires=$(sed -n 's/^mlx4_1 .* expires=\([0-9]*\) .*/\1/p' "$ENTRIES")
	expect_between "the time left" "$expires" 100 113
	expect_eq "the list" "$(sed -E 's/(expires|age)=[0-9]+/\1=N/g' "$ENTRIES" | sort)" "$(
		echo "mlx4_0 function=1 sl_cm_id=0x0000000a pv_cm_id=$first" \
			"state=established peer_cm_id=0x00000007 expires=-" \
			"peer=::2:c903:1:1 service=other opened_by=function port=1 age=N qp=gone"
		echo "mlx4_1 function=2 sl_cm_id=0x0000000b pv_cm_id=$local_id" \
			"state=req_sent peer_cm_id=- expires=N" \
			"peer=::2:c903:101:2 service=other opened_by=function port=1 age=N qp=gone"
	)"
}

a_paused_reader_stalls_nobody_and_misses_nothing() {
	local list first
	attach
	standin create 1
	cm-traffic open live count=2000
	cm-traffic open doomed count=500 device=1
	exec {list}<"$ENTRIES"
	read -r -u "$list" first
	cm-traffic open more count=2000 vf=2
	standin destroy 1
	{ echo "$first" && cat <&"$list"; } | grep "^mlx4_0 function=1 " >listed
	expect_eq "the number listed" "$(wc -l <listed)" 2000
	expect_eq "the number of distinct lines" "$(sort -u listed | wc -l)" 2000
	exec {list}<&-
}

# pause_reader: opens the list as descriptor 3, and reads only its start.
pause_reader() {
	attach
	cm-traffic open live count=2000
	exec 3<"$ENTRIES"
	read -r -u 3 _
}

a_listing_fails_rather_than_end_short() {
	pause_reader
	hand_back
	expect_failure "Stale file handle" cat <&3
	exec 3<&-
}

a_paused_reader_blocks_no_unload() {
	pause_reader
	unload_module
	load_module
	expect_failure "Input/output error" cat <&3
	exec 3<&-
	expect_eq "the number listed" "$(wc -l <"$ENTRIES")" 2000
}

a_failure_is_listed() {
	attach
	send 0 out req vf=2 local=10
	send 0 in rej remote="$local_id" about=0 reason=8
	sleep 40
	expect_attrs mlx4_0 entries/total=0 {.,functions/2}/rejects_received/no_listener=1
	[[ $(<"${ENTRIES%/*}/failures") =~ ^"mlx4_0 function=2 ago_ms=4"[0-9]{4}" cause=rejected by=peer reason=8 "[^$'\n']*$ ]] ||
		fail "the failures are '$(<"${ENTRIES%/*}/failures")'"
}

run_cases layout an_active_life a_passive_life eviction_and_flush drops \
	each_load_starts_from_zero the_list_shows_each_entry \
	a_paused_reader_stalls_nobody_and_misses_nothing a_listing_fails_rather_than_end_short \
	a_paused_reader_blocks_no_unload a_failure_is_listed
