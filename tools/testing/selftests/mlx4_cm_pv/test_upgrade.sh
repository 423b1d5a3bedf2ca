#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# 'mlx4-cm-pv upgrade' forgets nothing, even when it fails or is killed.
#
# suite: long
# timeout: 1800
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/command_lib.sh
. "$(dirname "$0")/command_lib.sh"

SAVED=/run/mlx4-cm-pv/saved

# All that should last, less what changes with time.
knowledge() {
	grep -r '' "$PARAMETERS" "$CM_PV"/{entries,counters,drops,functions/*/quota}
	sed -E 's/ (expires|age)=[0-9]+//g' "$ENTRIES" | sort
	sed -E 's/ ago_ms=[0-9]+//' "${ENTRIES%/*}/failures"
}

busy_module() {
	standin create 0 master 2
	load 0 quota=50 min_hold=1200
	says 0 quota --temporary 2 1
	cm-traffic open live vf=1 count=20
	connect 2 10
	send "$ENOMEM" out req vf=2 local=11
	send 0 out req vf=1 local=999
	knowledge >before
}

expect_nothing_forgotten() {
	knowledge | diff before -
	test ! -e "$SAVED"
}

everything_carries_over() {
	busy_module
	upgrade 0
	said "mlx4_0: detached, handed back 22 entries" "mlx4_0: served by the module"
	expect_nothing_forgotten
	send "$ENOMEM" out req vf=2 local=12
	close live
}

a_module_that_fails_to_load_loses_nothing() {
	busy_module
	# Only the kernel looks at the machine that an ELF file is for.
	cp "$STAGE/mlx4_cm_pv.ko" foreign.ko
	printf '\050' | dd of=foreign.ko bs=1 seek=18 conv=notrunc status=none
	says 1 upgrade --module foreign.ko
	said ".*the C code serves, and 'mlx4-cm-pv upgrade' will complete the job"
	expect_c_entries 22
	upgrade 0
	expect_nothing_forgotten
}

# kill_when COMMAND...: kills an upgrade as soon as the command succeeds.
kill_when() {
	local job
	mlx4-cm-pv upgrade --module "$STAGE/mlx4_cm_pv.ko" >/dev/null &
	job=$!
	until "$@" 2>/dev/null; do
		kill -0 "$job" || fail "the upgrade ended before: $*"
		read -r -t 0.001 -u "$silence" || true
	done
	kill -KILL "$job"
	wait "$job" 2>/dev/null || true
	test -e "$SAVED"
}

is_new_and() {
	[ "$(stat -c %i /sys/module/mlx4_cm_pv)" != "$instance" ] && "$@"
}

a_kill_at_any_step_loses_nothing() {
	local step instance
	busy_module
	for step in "test -e $SAVED/manifest.json" "holds $PATCH/enabled 0" "test -e $SAVED/0.records" \
		"test ! -e $PATCH" "test ! -e /sys/module/mlx4_cm_pv" "is_new_and test -e $PATCH"; do
		instance=$(stat -c %i /sys/module/mlx4_cm_pv)
		# shellcheck disable=SC2086
		kill_when $step
		says 0 metrics
		said "mlx4_cm_pv_upgrade_unfinished 1"
		[[ $said != *_total* ]]
		upgrade 0
		expect_nothing_forgotten
	done
}

an_unload_that_is_called_off_forgets_nothing() {
	busy_module
	standin stall
	says 1 unload --timeout 1
	load 0
	standin resume
	expect_nothing_forgotten
}

run_cases everything_carries_over a_module_that_fails_to_load_loses_nothing \
	a_kill_at_any_step_loses_nothing an_unload_that_is_called_off_forgets_nothing
