# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's side of 'make demo RIG=softroce'. Any step that fails ends it.
set -Eeuo pipefail

# shellcheck source=tools/rigs/softroce.sh
. tools/rigs/softroce.sh

CAPTURE=${1:?name the capture file}
MAP=/sys/kernel/debug/mlx4_cm_pv/entries
SERVER_OUTPUT=/tmp/server
shown_mads=0

fail() {
	printf '\nThe demo failed: %s\n' "$1" >&2
	[ ! -s $SERVER_OUTPUT ] || sed 's/^/  server: /' $SERVER_OUTPUT >&2
	[ ! -e "$SOFTROCE/log" ] || show_mads >&2
	show_dmesg >&2
	exit 1
}

heading() {
	printf '\n%s\n' "$1"
}

indent() {
	sed 's/^/    /'
}

show_mads() {
	sed -n "$((shown_mads + 1)),\$s/^ *[0-9.]*  /    /p" "$SOFTROCE/log"
	shown_mads=$(grep -c '' "$SOFTROCE/log" || true)
}

show_dmesg() {
	dmesg --read-clear | sed -n '/mlx4_cm_pv: mlx4/s/^/    /p'
}

show_map() {
	echo "  # cat $MAP"
	sed 's/^mlx4_0 /    /' $MAP
}

# server HOST COMMAND...
server() {
	echo "  $1# ${*:2} &"
	serve "$@" >>$SERVER_OUTPUT 2>&1
}

# client HOST COMMAND...: the server that started last must succeed too.
client() {
	local output
	echo "  $1# ${*:2}"
	output=$(on "$1" timeout 60 "${@:2}" 2>&1) || fail "$2 ended with status $?: $output"
	wait $! || fail "the server ended with status $?"
	: >$SERVER_OUTPUT
	# For the last MAD to arrive.
	sleep 0.1
	show_mads
	show_dmesg
}

# map_has COUNT PATTERN
map_has() {
	[ "$(grep -c "$2" $MAP)" = "$1" ]
}

load() {
	heading "1. Load the module"
	echo "  # insmod mlx4_cm_pv.ko debug=1"
	dmesg --clear
	insmod "$MODULES/mlx4_cm_pv.ko" debug=1
	grep -qx attached /sys/class/infiniband/mlx4_0/cm_pv/state
	show_dmesg
}

connect() {
	heading "2. A function connects. Its id is replaced on the way out, and restored on the way in"
	server peer rping -s -a peer -C 3
	client vf1 rping -c -a peer -C 3 -V

	heading "3. A function accepts"
	server vf2 ucmatose -b vf2
	client peer ucmatose -s vf2

	heading "4. One function looks up the other's datagram service"
	server vf2 udaddy -b vf2
	client vf1 udaddy -s vf2
}

get_rejected() {
	local output
	heading "5. A connection is rejected, since nobody listens"
	echo "  vf1# rping -c -a peer"
	output=$(on vf1 timeout 60 rping -c -a peer 2>&1) || true
	grep RDMA_CM_EVENT_REJECTED <<<"$output" | indent || fail "rping was not rejected: $output"
	show_mads
	show_dmesg
}

collide() {
	local function program programs=()

	heading "6. Both functions pick the id 0x0000000a (scripted), and the wire keeps them apart"
	softroce same-id 0x0000000a
	# Holds the connections open for a look at the map.
	softroce faults 'delay 5s DREQ at tunnel from '{1,2} 'delay 5s DREQ to '{1,2}
	for function in 1 2; do
		server peer rping -s -a peer -p 700$function -C 1
		programs+=($!)
	done
	for function in 1 2; do
		echo "  vf$function# rping -c -a peer -p 700$function -C 1 -V &"
		spawn vf$function timeout 60 rping -c -a peer -p 700$function -C 1 -V >>$SERVER_OUTPUT 2>&1
		programs+=($!)
	done
	softroce_await 10 map_has 2 'sl_cm_id=0x0000000a .*state=established'
	show_mads | grep -v delayed
	show_dmesg
	show_map
	for program in "${programs[@]}"; do
		wait "$program" || fail "rping ended with status $?"
	done
	: >$SERVER_OUTPUT
	softroce_await 10 map_has 0 state=established
}

clean_up() {
	local start=$SECONDS

	heading "7. All have disconnected. Delayed work empties the map (the guest skips idle time)"
	until map_has 0 .; do
		((SECONDS - start < 150)) || fail "entries are left after 150 s"
		sleep 10
	done
	show_dmesg
	show_map
	echo "    (empty)"
	! grep -q refused "$SOFTROCE/log" || fail "the module dropped a MAD"
}

unload() {
	heading "8. Unload the module"
	echo "  # rmmod mlx4_cm_pv"
	rmmod mlx4_cm_pv
	show_dmesg
}

# One function, which bash reads at once: the clock leaps while it reads the host's files.
main() {
	rm -f "$CAPTURE"
	heading "Linux $(uname -r) with its own mlx4_ib, and three hosts on a Soft-RoCE switch"
	echo
	echo "    vf1 ---+-- mlx4_ib's CM entry points --- wire --- peer"
	echo "    vf2 ---+"
	cd /
	softroce up
	load
	connect
	get_rejected
	collide
	clean_up
	unload
	cd /project
	cp "$SOFTROCE/wire.pcap" "$CAPTURE"
	heading "Every step passed. Wireshark shows the wire's side: $CAPTURE"
}

trap 'fail "in ${FUNCNAME[0]}, at line $LINENO"' ERR
main
