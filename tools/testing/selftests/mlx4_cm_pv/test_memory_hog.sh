#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Beside a tenant that has taken nearly all memory, load, upgrade and unload each
# refuse with a figure, and work once that much is free. Nothing is killed, and
# no MAD waits for more than 3 s. The guest's clock counts its instructions.
#
# suite: long
# guest: --clock skip
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/memory_lib.sh
. "$(dirname "$0")/memory_lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/command_lib.sh
. "$(dirname "$0")/command_lib.sh"

CONNECTIONS=200000

preload dd modprobe

# add_tenant BYTES: dd holds its one block of memory while it waits to write it.
# The block is larger than a pipe, or dd would not have to wait.
add_tenant() {
	exec {pipe}< <(exec dd if=/dev/zero bs=$(($1 + 128 * 1024)) count=1 status=none)
	tenants+=($!)
	read -r -d '' -u "$pipe"
}

release() {
	kill "${tenants[@]}" || fail "a tenant was killed"
	wait "${tenants[@]}" 2>/dev/null || true
}

# hog BYTES: leaves so many available. What a tenant has taken cannot be given back
# in part, so an attempt that leaves far too little starts again.
hog() {
	for _ in 1 2 3; do
		tenants=()
		leave_available "$1" add_tenant
		[ "$(available)" -lt $(($1 - 2 * MIB)) ] || return 0
		cat /proc/meminfo
		release
	done
	fail "the tenants took more than they were told to, three times"
}

# Sends a MAD ten times a second, and keeps the longest wait in microseconds.
probe() {
	local longest=0 start waited
	while [ -e probing ]; do
		start=${EPOCHREALTIME/./}
		send 0 out req vf=5 local=1
		waited=$((${EPOCHREALTIME/./} - start))
		[ "$waited" -le "$longest" ] || longest=$waited
		read -r -t 0.1 -u "$silence" || true
	done
	echo "$longest" >longest
}

# beside_a_hog MIB STATUS COMMAND...
beside_a_hog() {
	local prober
	hog $(($1 * MIB))
	: >probing
	probe &
	prober=$!
	"${@:3}" "$2"
	rm probing
	wait "$prober"
	echo "$3 with $1 MiB available: status $2, longest wait $(($(<longest) / 1000)) ms"
	expect_between "the longest wait in microseconds" "$(<longest)" 1 3000000
	expect_nobody_killed
	release
}

unload() {
	says "$1" unload
}

refuses_and_then_works() {
	beside_a_hog 20 1 "$1"
	[[ $said =~ needs\ ([0-9]+)\.[0-9]\ MiB ]] || fail "there is no figure in: $said"
	# The command and the prober need a little themselves.
	beside_a_hog $((BASH_REMATCH[1] + 8)) 0 "$1"
}

each_verb() {
	standin create 0
	cm-traffic open live vf=1-4 count="$CONNECTIONS" role=active
	refuses_and_then_works load
	refuses_and_then_works upgrade
	refuses_and_then_works unload
	expect_mapped live "$CONNECTIONS"
}

run_cases each_verb
