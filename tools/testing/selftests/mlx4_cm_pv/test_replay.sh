#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A replay shows where the C code would have failed on a capture, and that the
# module would not.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

require_programs busybox gzip

CAPTURE=/tmp/redirected.pcap.gz

# frame SECONDS FROM TO ATTRIBUTE LOCAL REMOTE: in hexadecimal, a record of a
# big-endian pcap with an InfiniBand packet between two LIDs.
frame() {
	printf '%08x%08x%08x%08x' "$1" 0 284 284
	printf '0002%04x0048%04x' "$3" "$2"
	printf '6400ffff00000001000000008001000000000001'
	printf '01070203%024x%04x%012x%08x%08x' 0 "$4" 0 "$5" "$6"
	# Bytes 104 to 111 of a REQ name the port that it is for.
	printf '%0144x%016x%0288x' 0 "$3" 0
}

# LID 1 is rejected, connects under the same id, and disconnects much later. The
# C code of every kernel frees its entry 30 s after the REJ.
write_capture() {
	{
		printf 'a1b2c3d400020004%016x%08x%08x' 0 65535 247
		frame 0 1 2 0x10 0xa 0
		frame 0 2 1 0x12 0 0xa
		frame 1 1 2 0x10 0xa 0
		frame 1 2 1 0x13 0xb 0xa
		frame 1 1 2 0x14 0xa 0xb
		frame 200 1 2 0x15 0xa 0xb
	} | busybox xxd -r -p | gzip >"$CAPTURE"
}

the_c_code_fails() {
	local report status=0
	report=$(scenario replay --kernel "$CAPTURE") || status=$?
	expect_eq "the status" "$status" 1
	expect_eq "the faults" "$(grep '^# frame' <<<"$report")" \
		'# frame 6: dreq local=0xa remote=0xb: it was dropped with status -22'
}

the_module_does_not() {
	local report
	load_module
	report=$(scenario replay --kernel "$CAPTURE")
	expect_eq "the MADs that passed" "$(grep -o '^# . multiplexed, . demuxed' <<<"$report")" \
		$'# 4 multiplexed, 2 demuxed\n# 2 multiplexed, 4 demuxed'
}

write_capture
run_cases the_c_code_fails the_module_does_not
