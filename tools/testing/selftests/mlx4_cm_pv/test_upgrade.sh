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
SETTINGS=/etc/mlx4-cm-pv.toml
MODULE=/sys/module/mlx4_cm_pv

cp "$MODULES/last_release.ko" "$STAGE/"

# All that should last, less what changes with time and what the last release did not show.
knowledge() {
	grep -r '' "$PARAMETERS" "$CM_PV"/{entries,counters,drops,functions/*/quota}
	sed -E 's/ (expires|age|qp)=[^ ]+//g' "$ENTRIES" | sort
	sed -E 's/ (ago_ms|first_ago_ms|count)=[0-9]+//g' "${ENTRIES%/*}/failures"
}

# busy_module [FILE]
busy_module() {
	standin create 0 master 2
	says 0 load --module "$STAGE/${1:-mlx4_cm_pv.ko}" quota=50 min_hold=1200
	says 0 quota --temporary 2 1
	cm-traffic open live vf=1 count=20
	standin create-qp 0 2 100
	connect 2 10 qpn=100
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

is_new() {
	[ "$(stat -c %i "$MODULE")" != "$instance" ]
}

# kill_at_each_step VERB: what follows each kill.
kill_at_each_step() {
	local step instance
	busy_module
	for step in "test -e $SAVED/manifest.json" "holds $CM_PV/state detached" "test -e $SAVED/0.records" \
		"test ! -e $ENABLED" "eval test -e $MODULE && is_new"; do
		instance=$(stat -c %i "$MODULE")
		# shellcheck disable=SC2086
		kill_when $step
		says 0 metrics
		said "mlx4_cm_pv_upgrade_unfinished 1"
		[[ $said != *_total* ]]
		"$1" 0
		expect_nothing_forgotten
	done
}

upgrade_completes_a_killed_upgrade() {
	kill_at_each_step upgrade
}

load_keeps_all_after_a_killed_upgrade() {
	kill_at_each_step load
}

load_keeps_all_after_a_hand_back() {
	busy_module
	hand_back
	load 0
	expect_nothing_forgotten
}

the_last_release_is_taken_over() {
	busy_module last_release.ko
	upgrade 0
	expect_nothing_forgotten
	close live
}

load_completes_an_upgrade_from_the_last_release() {
	busy_module last_release.ko
	kill_when holds "$CM_PV/state" detached
	load 0
	expect_nothing_forgotten
}

the_default_quota_goes_on_following_the_card() {
	standin create 0 master 2
	says 0 load --module "$STAGE/last_release.ko"
	for _ in 1 2; do
		upgrade 0
		holds "$MODULE/quota_override" default
		expect_attrs mlx4_0 functions/1/quota_override=default
	done
}

# The stand-in has no PCI address, so the settings can give only the parameters.
a_temporary_default_outlasts_the_settings() {
	standin create 0 master 2
	put "$SETTINGS" "quota = 100"
	load 0
	put "$PARAMETERS/quota" default
	upgrade 0
	says 0 apply --new
	rm "$SETTINGS"
	holds "$MODULE/quota_override" default
}

room_for_one_copy_is_enough() {
	mkdir -p "${SAVED%/*}"
	# 2,000 entries take 250 KiB.
	mount -t tmpfs -o size=320k none "${SAVED%/*}"
	standin create 0 master 2
	load 0
	cm-traffic open live vf=1 count=2000
	knowledge >before
	# Without rmmod, the first run ends with its copy saved.
	mv /sbin/rmmod{,.real}
	upgrade 1
	mv /sbin/rmmod{.real,}
	test -e "$SAVED/0.records"
	upgrade 0
	expect_nothing_forgotten
	umount "${SAVED%/*}"
}

run_cases everything_carries_over a_module_that_fails_to_load_loses_nothing \
	upgrade_completes_a_killed_upgrade load_keeps_all_after_a_killed_upgrade \
	load_keeps_all_after_a_hand_back the_last_release_is_taken_over \
	load_completes_an_upgrade_from_the_last_release the_default_quota_goes_on_following_the_card \
	a_temporary_default_outlasts_the_settings room_for_one_copy_is_enough
