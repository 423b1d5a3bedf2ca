# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Cases that the tests on the ConnectX-3 model share. These tests run in the
# sysroot, and reach their guests through tools/rigs/card.sh.

CARD_NAME=$(basename "$0" .sh)
SELFTESTS=/project/tools/testing/selftests/mlx4_cm_pv
WIRE=/project/build/logs/$CARD_NAME.pcap
TUNNELS=/project/build/logs/$CARD_NAME-tunnels.pcap
SERVER=192.0.2.2

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$SELFTESTS/lib.sh"
# shellcheck source=tools/rigs/card.sh
. /project/tools/rigs/card.sh

# begin PLAN [OPTION...]: starts the output, and the model with those options and
# its three guests.
begin() {
	ktap_print_header
	ktap_set_plan "$1"
	card_start --pcap "$WIRE" --tunnel-pcap "$TUNNELS" "${@:2}" || exit
	card_boot_all
	require "the drivers load, and each port comes up" card_load_drivers
}

# As check, but nothing can follow a failure.
require() {
	local failed=$ktap_failed
	check "$@"
	[ "$ktap_failed" = "$failed" ] || ktap_finished
}

end() {
	check "the guests end cleanly, and the model knew each command" card_finish
	ktap_finished
}

# with_lib GUEST COMMAND...: as 'on', with the functions of lib.sh.
with_lib() {
	on "$1" "MODULES='' . $SELFTESTS/lib.sh; set -e; ${*:2}"
}

# expect_module PATH=VALUE...: files below cm_pv on the PF.
expect_module() {
	with_lib pf expect_attrs mlx4_0 "$@"
}

# await_module SECONDS PATH VALUE
await_module() {
	with_lib pf wait_for "$1" holds "/sys/class/infiniband/mlx4_0/cm_pv/$2" "$3"
}

read_module() {
	on pf cat "/sys/class/infiniband/mlx4_0/cm_pv/$1"
}

attach() {
	with_lib pf load_module
	expect_module state=attached
}

detach() {
	with_lib pf unload_module
}

gid_of() {
	on "$1" cat /sys/class/infiniband/mlx4_0/ports/1/gids/0
}

# last_id FROM TO MESSAGE local|remote: an id of the latest such message. An end
# is 'wire', or in a tunnel 'pf' or a VF's number.
last_id() {
	local file=$TUNNELS end lids=()
	[ "$1" != wire ] || file=$WIRE
	for end in "$1" "$2"; do
		case $end in
		wire | pf) lids+=(1) ;;
		*) lids+=($((0x100 + end))) ;;
		esac
	done
	cm-probe list "$file" | awk -v key="${lids[*]} $3 " -v which="$4" '
		index($0, key) == 1 { id = which == "local" ? $4 : $5 }
		END { if (!id) exit 1; print id }'
}

# count_messages FILE MESSAGE
count_messages() {
	cm-probe list "$1" | grep -c " $2 " || true
}

# pair PROGRAM CLIENT_OPTIONS OPTION...: a server on vf2 and its client on vf1.
pair() {
	on vf2 serve "$1" "$1" "${@:3}"
	on vf1 timeout 200 "$1" "$2" "${@:3}"
	on vf2 finish "$1"
}

run_rping() {
	local options=(-a "$SERVER" -C 5 -S 20000 -V)
	on vf2 serve rping rping -s "${options[@]}"
	on vf1 timeout 200 rping -c "${options[@]}"
	on vf2 finish rping
}

run_ucmatose() {
	pair ucmatose "-s $SERVER" -c 2
}

run_udaddy() {
	pair udaddy "-s $SERVER"
}

# The last connection from vf1 to vf2: each end saw its own id, and the wire and
# the other end saw a substitute.
ids_were_translated() {
	local client server wire_client wire_server
	client=$(last_id 1 pf REQ local)
	server=$(last_id 2 pf REP local)
	wire_client=$(last_id wire wire REQ local)
	wire_server=$(last_id wire wire REP local)
	echo "vf1: $client -> $wire_client, vf2: $server -> $wire_server"
	[ "$client" != "$wire_client" ] || fail "vf1's own id is on the wire"
	[ "$server" != "$wire_server" ] || fail "vf2's own id is on the wire"
	expect_eq "the client's id at vf2" "$(last_id pf 2 REQ local)" "$wire_client"
	expect_eq "the client's id in the REP on the wire" "$(last_id wire wire REP remote)" "$wire_client"
	expect_eq "the client's id back at vf1" "$(last_id pf 1 REP remote)" "$client"
	expect_eq "the server's id back at vf2" "$(last_id pf 2 RTU remote)" "$server"
}

# same_id_twice ID: both VFs ask the PF's ib_cm for a service that it lacks. The
# answers are held back until both REQs are out.
same_id_twice() {
	local before wire_ids guest gid
	gid=$(gid_of pf)
	before=$(count_messages "$WIRE" REQ)
	on pf modprobe ib_cm
	on_each 'vf1 vf2' modprobe ib_umad
	card_control fault delay 3s REJ
	on_each 'vf1 vf2' start request cm-probe request "$1" 1 "$gid"
	for guest in vf1 vf2; do
		expect_eq "$guest's answer" "$(on $guest finish request)" "REJ 0x00000000 $1"
	done
	card_control heal
	wire_ids=$(cm-probe list "$WIRE" | awk '$3 == "REQ" { print $4 }' | tail -n +$((before + 1)))
	echo "on the wire: ${wire_ids//$'\n'/ }"
	expect_eq "the number of different wire ids" "$(sort -u <<<"$wire_ids" | grep -cvx "$1")" 2
}

# start_pinging GUEST PORT: an rping to vf2 that goes on until it is stopped.
start_pinging() {
	on vf2 serve "server$2" rping -s -p "$2"
	on "$1" start "client$2" rping -c -a $SERVER -p "$2" -V -v
	is_pinging "$@"
}

is_pinging() {
	on "$1" "await grows /tmp/client$2 \$(wc -l </tmp/client$2)"
}

# stop_pinging GUEST PORT: the server must hear of it, and answer.
stop_pinging() {
	local dreps
	dreps=$(count_messages "$WIRE" DREP)
	on "$1" stop "client$2"
	on vf2 await grep -q "'server DISCONNECT EVENT'" "/tmp/server$2"
	wait_for 60 has_more_than "$dreps" DREP
}

has_more_than() {
	[ "$(count_messages "$WIRE" "$2")" -gt "$1" ]
}

# hold_connection PORT: an idle one from vf1, so that vf2 would not notice its end.
hold_connection() {
	local rtus
	rtus=$(count_messages "$WIRE" RTU)
	on vf2 serve "server$1" cm-probe accept "$SERVER:$1"
	on vf1 start "client$1" cm-probe connect "$SERVER:$1" 3600
	wait_for 120 has_more_than "$rtus" RTU
	on vf2 await grep -q ^Established "/tmp/server$1"
}

is_freed() {
	card_control status | grep -q "^function $1: free, GUID 0x0*, 0 QPs"
}

# Kills vf1's guest, and waits until the PF's driver has cleaned up after it.
kill_vf1() {
	card_kill vf1
	wait_for 120 is_freed 1
}

no_leak_on_the_pf() {
	# shellcheck disable=SC2016
	with_lib pf '[ ! -e "$KMEMLEAK" ] || expect_no_leak'
}
