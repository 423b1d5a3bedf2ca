#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the commands that the pages on operating and diagnosing show, as they
# stand there, perf and bpftrace included.
#
# suite: long
# guest: --memory 2G
# timeout: 1800

top=$(realpath "$(dirname "$0")/../../../..")
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "$0")/traffic.sh"

# follow PAGE [PROGRAM]: its commands, or those before the first that runs PROGRAM,
# in one shell that answers yes. The output is in PAGE.out.
follow() {
	sed -n "${2:+/^   # $2 /q;} s/^   # //p" "$top/Documentation/$1.rst" >"$1.sh"
	bash -ex "$1.sh" <<<y >"$1.out" 2>&1 || fail "$(tail -n 20 "$1.out")"
}

# shows PAGE PATTERN...: each is in its output.
shows() {
	local pattern
	for pattern in "${@:2}"; do
		grep -E -m 1 -- "$pattern" "$1.out" || fail "'$pattern' is not in: $(tail -n 40 "$1.out")"
	done
}

# A module index with this module alone, in the guest's copy of the root.
install_module() {
	local modules
	modules=/lib/modules/$(uname -r)
	mount -t tmpfs none "$modules"
	cp "$MODULES/mlx4_cm_pv.ko" "$modules/"
	depmod 2>/dev/null
}

operating() {
	standin create 0 master 2
	connect 1 10
	mkdir -p /var/lib/prometheus/node-exporter
	install_module
	follow operating
	umount "/lib/modules/$(uname -r)"
	shows operating "^ok +module " "took over 1 entries" "function 1: freed 1 entry" "the C code serves"
	promtool check metrics </var/lib/prometheus/node-exporter/mlx4_cm_pv.prom
}

# Each round fires all four tracepoints.
keep_busy() {
	while sleep 3; do
		connect 1 10
		standin reset 0 1
		send "$EINVAL" out dreq vf=1 local=10 remote=7
	done
}

diagnosing() {
	attach
	if ! kernel_traces_livepatches; then
		follow diagnosing perf
		shows diagnosing "mlx4_0: attached" "counters/multiplexed:[0-9]"
		return
	fi
	keep_busy &
	follow diagnosing
	shows diagnosing "mlx4_0: attached" "counters/multiplexed:[0-9]" \
		"mlx4_cm_pv:mlx4_cm_pv_translate: mlx4_0 outbound REQ function=1 local=0x0000000a->" \
		"mlx4_cm_pv:mlx4_cm_pv_state: .* state=rep_rcvd->established" \
		"mlx4_cm_pv:mlx4_cm_pv_free: .* reason=reset" \
		"mlx4_cm_pv:mlx4_cm_pv_drop: .* reason=unknown id" \
		'^@\[1, unknown id\]: [1-9]' \
		": mlx4_cm_pv_drop: mlx4_0 outbound DREQ function=1"
}

run_cases operating diagnosing
