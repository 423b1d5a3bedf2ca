#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Real clients meet faults, on the C code and on the module. Prints a table of the
# outcomes, and fails if a cell is not as written here.
#
# suite: long
# guest: --clock skip --memory 2G
# timeout: 2400

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/rigs/softroce.sh
. /project/tools/rigs/softroce.sh
# shellcheck source=tools/rigs/softroce/cases.sh
. /project/tools/rigs/softroce/cases.sh

# Longer than any hold, the module's or the C code's.
SETTLE=1210
RESULTS=/tmp/softroce-results

# The outcome and the entries left: on C code with no handshake timer, on C code
# with one, and on the module.
EXPECTED='
lossy_cmtime     | completes, 0          | completes, 0          | completes, 0
late_accept      | connects, 0           | fails, 0              | connects, 0
nvme_without_rtu | disconnects, 0        | target is not told, 0 | disconnects, 0
stall_and_wake   | connects, 0           | fails, 0              | connects, 0
stall_for_good   | neighbour connects, 1 | neighbour connects, 0 | neighbour connects, 0
killed_client    | server is not told, 1 | server is not told, 0 | server is told, 0'

# expected CASE SERVER
expected() {
	local column=4
	if [ "$2" = c ]; then
		c_code_times_handshakes && column=3 || column=2
	fi
	awk -F ' *[|] *' -v name="$1" -v column="$column" '$1 == name { print $column }' <<<"$EXPECTED"
}

# measure CASE SERVER
measure() {
	local layout=() state=/sys/class/infiniband/mlx4_0/cm_pv/state

	[[ $1 != nvme* ]] || layout=(--flat)
	softroce up "${layout[@]}"
	# A REJ that carries no id finds the C code's entry 0, by accident.
	standin next-id 0 1000
	if [ "$2" = module ]; then
		load_module
		holds "$state" attached
	else
		[ ! -e "$state" ]
	fi

	"case_$1" >/tmp/clients 2>&1 || fail "the fault was not staged: $(tail /tmp/clients)"
	sleep "$SETTLE"
	outcome+=", $(softroce entries)"
	echo "$outcome" >"$RESULTS/$1.$2"
	echo "of $(logged 'multiplex|demux') calls, $(logged refused) dropped their MAD"
	softroce hits
	[ "$outcome" = "$(expected "$1" "$2")" ] || softroce log | tail -n 40
	expect_eq "the outcome" "$outcome" "$(expected "$1" "$2")"
}

row() {
	ktap_print_msg "$(printf '%-18s%-24s%s' "$@")"
}

mapfile -t cases < <(awk 'NF { print $1 }' <<<"$EXPECTED")
mkdir -p $RESULTS
ktap_print_header
ktap_set_plan $((${#cases[@]} * 2))
for name in "${cases[@]}"; do
	for server in c module; do
		check "$name on $server" measure "$name" $server
		softroce down
		unload_all
	done
done
row "outcome, entries" "C code" module
for name in "${cases[@]}"; do
	row "$name" "$(cat "$RESULTS/$name.c")" "$(cat "$RESULTS/$name.module")"
done
ktap_finished
