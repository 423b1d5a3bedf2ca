#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Real ib_cm traffic through the Soft-RoCE switch, and the switch's faults.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
require_files tools/rigs/softroce.sh
require_programs softroce-switch rping ucmatose udaddy rdma
# shellcheck source=tools/rigs/softroce.sh
. "$TOP/tools/rigs/softroce.sh"

# pair SERVER_HOST SERVER_COMMAND CLIENT_HOST CLIENT_COMMAND
# shellcheck disable=SC2086
pair() {
	serve "$1" $2 >/dev/null 2>&1
	on "$3" timeout 100 $4 >/dev/null || fail "'$4' ended with $?, after: $(softroce log | tail -n +"$first_line")"
	wait $!
}

ping_between() {
	pair "$2" "rping -s -a $2 -C 3" "$1" "rping -c -a $2 -C 3 -V"
}

# expect_logged COUNT PATTERN, of the lines since the case began.
expect_logged() {
	expect_eq "the count of '$2'" "$(softroce log | tail -n +"$first_line" | grep -Ec "$2" || true)" "$1"
}

# Before 7.3 the C code never frees a SIDR entry, and udaddy sends one request.
if c_code_times_handshakes; then
	c_code_leaks=0
else
	c_code_leaks=1
fi

# one_entry_expires CLIENT ENTRIES_LEFT
one_entry_expires() {
	expect_eq "the number of entries after $1" "$(softroce entries)" 1
	sleep 120
	expect_eq "the number that $1 left" "$(softroce entries)" "$2"
}

# run_clients ENTRIES_LEFT
run_clients() {
	ping_between vf1 peer
	one_entry_expires rping 0
	pair vf2 'ucmatose -b vf2' peer 'ucmatose -s vf2'
	one_entry_expires ucmatose 0
	pair vf2 'udaddy -b vf2' vf1 'udaddy -s vf2'
	one_entry_expires udaddy "$1"
	expect_logged 2 'RTU .* -> '
	expect_logged 2 'SIDR_RE[QP] .* -> '
	expect_logged 0 refused
}

clients_on_the_c_code() {
	run_clients "$c_code_leaks"
}

the_module_inherits_what_leaked() {
	load_module
	expect_eq "the number inherited" "$(softroce entries)" "$c_code_leaks"
	mlx4-cm-pv flush --yes mlx4_0 1 >/dev/null
	expect_eq "the number after a flush" "$(softroce entries)" 0
}

clients() {
	run_clients 0
}

loss_delay_and_duplication() {
	softroce faults 'drop REQ at tunnel from 1 count 1' 'duplicate REQ' 'delay 1s REP count 1'
	ping_between vf1 vf2
	expect_logged 1 'REQ +tunnel +dropped'
	expect_logged 2 ' REQ +demux'
	expect_logged 1 'REP +wire +delayed by 1s'
	expect_logged 0 refused
	expect_eq "the first rule's hits" "$(softroce hits | head -n 1)" \
		'drop REQ at tunnel from 1 count 1: 1 of 2'
	softroce faults
}

same_id() {
	softroce same-id 0x0000000a
	ping_between vf1 peer
	ping_between vf2 peer
	expect_logged 2 ' REQ +multiplex +0x0000000a -> '
	expect_eq "the number of wire ids" \
		"$(softroce log | awk '$7 == "0x0000000a" { print $9 }' | sort -u | wc -l)" 2
}

# expect_error TEXT COMMAND...
expect_error() {
	local output
	! output=$("${@:2}" 2>&1) || fail "succeeded: ${*:2}"
	[[ $output == *"$1"* ]] || fail "'$1' is not in: $output"
}

bad_input_changes_nothing() {
	softroce faults 'drop LAP'
	expect_error "fault rule 'drop ACK': 'ACK' is not one of" softroce faults 'drop REQ' 'drop ACK'
	expect_error "'ten' is not an id" softroce same-id ten
	expect_error 'give a host' on vf3 true
	expect_error 'up already' softroce up
	expect_error 'cannot listen on' softroce-switch "$SOFTROCE" serve left right
	expect_error 'no switch is serving /tmp' softroce-switch /tmp hits
	expect_eq "the rules" "$(softroce hits)" 'drop LAP: 0 of 0'
}

on_rig() {
	first_line=$(($(softroce log | wc -l) + 1))
	"$1"
}

ktap_print_header
ktap_set_plan 7
softroce up || exit
for name in clients_on_the_c_code the_module_inherits_what_leaked clients \
	loss_delay_and_duplication same_id bad_input_changes_nothing; do
	check $name on_rig $name
done
check "the rig comes down" softroce down
ktap_finished
