# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's side of scripts/passthrough: gives its VF the address ADDRESS, and
# with arguments runs its part of the demo.
#
#   passthrough-guest.sh [MEETING_DIRECTORY SERVER_ADDRESS server|client|both]
set -euo pipefail

meeting=${1:-} server=${2:-} role=${3:-}

fail() {
	echo "$HOSTNAME: $*" >&2
	exit 1
}

# await WHAT COMMAND...
await() {
	local deadline=$((SECONDS + 180))
	until "${@:2}"; do
		[[ -z $meeting || ! -e $meeting/failed ]] || fail "the other guest failed"
		((SECONDS < deadline)) || fail "gave up waiting for $1"
		sleep 0.5
	done
}

# IPoIB's or mlx4_en's, on the first port.
find_interface() {
	local path
	for path in /sys/class/net/*; do
		if [[ -e $path/device && $(<"$path/dev_port") == 0 ]]; then
			interface=${path##*/}
			return
		fi
	done
	return 1
}

is_listening() {
	[[ $(rdma resource show cm_id state LISTEN) == *" pid $1 "* ]]
}

# run PROGRAM SERVER_OPTIONS CLIENT_OPTIONS: each set ends before the server's address.
# shellcheck disable=SC2086
run() {
	if [ "$role" != client ]; then
		echo "$HOSTNAME# $1 $2 $server"
		$1 $2 "$server" &
		await "$1 to listen" is_listening $!
		touch "$meeting/$1.listens"
	fi
	if [ "$role" != server ]; then
		await "the $1 server" test -e "$meeting/$1.listens"
		echo "$HOSTNAME# $1 $3 $server"
		timeout 120 $1 $3 "$server" || fail "the $1 client failed"
		touch "$meeting/$1.ended"
	fi
	if [ "$role" != client ]; then
		await "the $1 client" test -e "$meeting/$1.ended"
		wait $! || fail "the $1 server failed"
	fi
}

modprobe -a mlx4_ib mlx4_en ib_ipoib rdma_ucm
await "the VF's network interface" find_interface
ip address add "${ADDRESS:?}/24" dev "$interface"
ip link set "$interface" up
await "a link on $interface; InfiniBand needs a subnet manager and a GUID for the VF" \
	grep -qx up "/sys/class/net/$interface/operstate"
echo "$HOSTNAME: $interface is up at $ADDRESS"

[ -n "$role" ] || exit 0
run rping '-s -C 3 -a' '-c -C 3 -V -a'
run ucmatose -b -s
run udaddy -b -s
