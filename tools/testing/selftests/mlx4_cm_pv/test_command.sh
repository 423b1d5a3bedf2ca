#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every verb of the static mlx4-cm-pv acts on the real module.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/command_lib.sh
. "$(dirname "$0")/command_lib.sh"

load_and_unload_keep_a_connection() {
	standin create 0 master 2
	standin create 1 vf
	standin create 2 no-sriov
	standin create 3 other
	connect 1 10
	says 0 status
	said "mlx4_0: served by the C code: the module is not loaded; .*"
	says 1 connections
	said ".*run 'mlx4-cm-pv load'"

	load 1 quota=0
	said ".*quota.* from 1 to 16777216"
	load 0 quota=5
	said "mlx4_0: attached, took over 1 entries" "mlx4_0: served by the module" \
		"mlx4_1: not served: this is a virtual function.*" "mlx4_2: not served: SR-IOV is off.*"
	[[ $said != *mlx4_3* ]]
	expect_attrs mlx4_0 state=attached entries/inherited=1 functions/1/quota=5
	says 0 --version
	said "mlx4-cm-pv $(</sys/module/mlx4_cm_pv/version)"

	says 0 unload
	said "mlx4_0: detached, handed back 1 entries"
	test ! -e /sys/module/mlx4_cm_pv
	disconnect 1 10
}

watching_and_flushing() {
	standin create 0 master 2
	load 0 quota=2
	connect 2 10 qpn=200
	standin create-qp 0 1 100 2
	connect 1 11 qpn=101
	connect 1 10 qpn=100
	send "$ENOMEM" out req vf=1 local=12

	says 0 status mlx4_0
	said " +1 +- +2 +2 +2 +over_quota=1 +0 +-" " +2 +- +1 +1 +2 +0 +0 +-" \
		" +all +- +3 +3 +- +over_quota=1 +0 +-"
	says 0 failures
	said "[0-9]+s +mlx4_0 +1 .* over quota"
	says 0 status --json
	said ' *"served_by": "module",'
	says 1 status mlx4_7
	said ".*choose from mlx4_0"

	says 0 connections --id "$pv"
	said "mlx4_0 +1 +0x0000000a +$(printf 0x%08x "$pv") +0x00000007 +established +- +held .* function +1 +[0-9]+s +-"
	expect_eq "the rows for one id" "$(wc -l <<<"$said")" 2
	says 0 connections --lost-qp
	said "mlx4_0 +2 .* gone .*"
	expect_eq "the rows without a QP" "$(wc -l <<<"$said")" 2
	disconnect 2 10
	says 0 connections --state closing --json
	said '\{"age":[0-9]+,"device":"mlx4_0","expires":[0-9]+,"function":2,.*'

	says 0 metrics
	said 'mlx4_cm_pv_function_drops_total\{device="mlx4_0",function="1",reason="over_quota"\} 1' \
		'mlx4_cm_pv_function_live_entries\{device="mlx4_0",function="1"\} 2' \
		'mlx4_cm_pv_device_mads_total\{device="mlx4_0",direction="outbound"\} 7'

	connect 2 11
	says 1 flush mlx4_0 1 <<<n
	said "mlx4_0: function 1 holds 2 entries, of which 2 may be live."
	expect_attrs mlx4_0 functions/1/entries/total=2
	says 0 flush mlx4_0 1 <<<y
	said ".*function 1: freed 2 entries"
	expect_attrs mlx4_0 functions/1/entries/total=0 functions/2/entries/established=1
	says 0 flush --forget --yes 1
	expect_attrs mlx4_0 functions/1/drops/over_quota=0 functions/1/entries/peak=0 drops/over_quota=1
	says 0 failures --function 1
	[[ $said != *"over quota"* ]]
}

many_entries_are_listed_and_flushed() {
	standin create 0 master 2
	load 0
	cm-traffic open many vf=1 count=20000 until=rtu
	expect_eq "the rows" "$(mlx4-cm-pv connections | grep -c established)" 20000
	says 0 flush --yes mlx4_0 1
	said "mlx4_0: function 1: freed 20000 entries"
}

apply_follows_the_file() {
	local settings=/etc/mlx4-cm-pv.toml
	standin create 0 master 2
	put "$settings" "quota = 100"
	load 0 min_hold=9
	says 0 quota --temporary 1 500
	says 0 quota --temporary 2 default
	said "mlx4_0 +2 +- +0 +100 .*"
	rm "$settings"
	says 0 apply
	said "quota=default \(was 100\)" ".*min_hold=9 is a temporary override.*"
	holds /sys/module/mlx4_cm_pv/quota_override default
	expect_attrs mlx4_0 functions/1/quota=500
}

load_tells_of_a_function_above_its_quota() {
	standin create 0 master 2
	connect 1 10
	connect 1 11
	load 0 quota=1
	said "mlx4_0: function 1 holds 2 entries, more than its quota of 1.*"
	says 0 connections --peer 192.0.2.2
	said ".*2 more rows cannot be judged.*"
}

a_paused_reader_gets_all_and_holds_nothing_up() {
	standin create 0 master 2
	load 0
	cm-traffic open many vf=1 count=2000 until=rtu
	exec 3< <(mlx4-cm-pv connections --json)
	read -r _ <&3
	says 0 unload
	load 0
	expect_eq "the rows" "$(grep -c established <&3)" 2000
}

another_file_is_not_taken_for_loaded() {
	load 0
	says 1 load --module /etc/passwd
	said ".*loaded already.*'mlx4-cm-pv upgrade --module /etc/passwd'.*"
}

twice_at_once() {
	local verb first
	standin create 0 master 2
	for verb in load unload load unload; do
		set -- "$verb"
		[ "$verb" = unload ] || set -- load --module "$STAGE/mlx4_cm_pv.ko"
		mlx4-cm-pv "$@" >/dev/null &
		first=$!
		says 0 "$@"
		wait "$first"
	done
	expect_eq "the number of attaches" "$(count_log "mlx4_0: attached")" 2
}

another_namespace_is_told_so() {
	# shellcheck disable=SC2016
	local elsewhere=(unshare --net --mount sh -c 'mount -t sysfs none /sys && mlx4-cm-pv "$0"')
	standin create 0 master 2
	load 0
	said=$("${elsewhere[@]}" status)
	said ".*network namespace.*"
	said=$("${elsewhere[@]}" metrics)
	said "mlx4_cm_pv_loaded 1" "mlx4_cm_pv_attached_devices 0"
}

others_may_only_watch() {
	local verb status as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups mlx4-cm-pv)
	standin create 0 master 2
	load 0
	for verb in status metrics quota; do
		said=$("${as_nobody[@]}" "$verb")
		said ".*mlx4_0.*"
	done
	for verb in connections failures audit load upgrade unload apply "quota 1 5" "flush mlx4_0 1"; do
		status=0
		# shellcheck disable=SC2086
		said=$("${as_nobody[@]}" $verb 2>&1) || status=$?
		expect_eq "$verb" "$status $said" "1 mlx4-cm-pv: '${verb%% *}' needs root; run it with sudo"
	done
}

# documented FILE WORD...: each word ends a What line there, or begins a table's row.
documented() {
	local text word
	text=$(<"$TOP/Documentation/ABI/testing/$1")
	for word in "${@:2}"; do
		[[ $text =~ (/|$'\t')${word##*/}($'\n'|'  ') ]] || fail "$1 does not describe $word"
	done
}

every_file_is_in_the_abi() {
	local events=/sys/kernel/tracing/events/mlx4_cm_pv
	standin create 0 master 1
	load 0
	documented sysfs-module-mlx4_cm_pv "$PARAMETERS"/*
	documented debugfs-mlx4_cm_pv "${ENTRIES%/*}"/*
	# shellcheck disable=SC2046
	documented sysfs-class-infiniband-cm_pv $(find "$CM_PV/" -type f)
	# shellcheck disable=SC2046
	documented tracefs-mlx4_cm_pv "$events"/mlx4_cm_pv_* \
		$(sed -n '/common_/d; s/.*field:.* \([a-z_]*\)\(\[.*\]\)\?;.*offset.*/\1/p' "$events"/*/format)
}

run_cases load_and_unload_keep_a_connection watching_and_flushing \
	many_entries_are_listed_and_flushed apply_follows_the_file load_tells_of_a_function_above_its_quota \
	a_paused_reader_gets_all_and_holds_nothing_up another_file_is_not_taken_for_loaded \
	twice_at_once another_namespace_is_told_so others_may_only_watch every_file_is_in_the_abi
