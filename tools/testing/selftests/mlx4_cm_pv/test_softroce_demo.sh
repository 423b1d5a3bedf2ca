#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The Soft-RoCE demo passes, and Wireshark decodes the capture that it leaves.
#
# suite: test
# guest: none

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

cd /project || exit
work=$(mktemp -d build/softroce-demo.XXXXXX)
trap 'rm -r "$work"' EXIT

demo() {
	scripts/vm --name softroce-demo --clock skip \
		bash tools/rigs/softroce/demo.sh "$work/demo.pcap" >"$work/output" || fail "$(<"$work/output")"
}

decode() {
	tshark -r "$work/demo.pcap" "$@" 2>/dev/null
}

capture_decodes() {
	local summary message
	summary=$(decode)
	for message in Connect{Request,Reply,Reject} ReadyToUse Disconnect{Request,Reply} ServiceIDResReq{,Resp}; do
		grep -qw "CM: $message" <<<"$summary" || fail "the capture has no $message"
	done
	expect_failure '^$' grep Malformed <<<"$summary"
}

capture_holds_wire_ids() {
	local shown captured
	shown=$(awk '$4 == "REQ" && $5 == "multiplex" { print $8 }' "$work/output")
	captured=$(decode -Y 'infiniband.cm.req && ip.src != 192.0.2.100' -T fields -e infiniband.cm.req)
	expect_eq "the number of the functions' REQs" "$(wc -l <<<"$shown")" 4
	expect_eq "their ids in the capture" "$captured" "$shown"
}

ktap_print_header
ktap_set_plan 3
for name in demo capture_decodes capture_holds_wire_ids; do
	check $name $name
done
ktap_finished
