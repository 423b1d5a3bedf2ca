#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# On the ConnectX-3 model: upgrades under real clients, from the last release
# too, and settings that last.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

# shellcheck disable=SC2016
NEW='--module $MODULES/mlx4_cm_pv.ko' OLD='--module $MODULES/last_release.ko'

cm() {
	on pf mlx4-cm-pv "$@"
}

a_guest_is_refused_untainted() {
	local before
	before=$(on vf1 cat /proc/sys/kernel/tainted)
	expect_eq "a guest's load" "$(on vf1 "mlx4-cm-pv load $NEW; echo \$?")" \
		"mlx4-cm-pv: this is a virtual function; load the module on the physical function's host"$'\n1'
	expect_eq "its taint" "$(on vf1 cat /proc/sys/kernel/tainted)" "$before"
	cm check "$NEW" | grep -E '^ok +card .* with SR-IOV'
}

# The parameters, the quotas, and the entries of the connections that stay open.
lasting() {
	on pf "grep -h '' /sys/module/mlx4_cm_pv/parameters/* /sys/class/infiniband/*/cm_pv/functions/*/quota"
	on pf grep -Ff /tmp/open /sys/kernel/debug/mlx4_cm_pv/entries | cut -d ' ' -f "$1" | sort
}

note_open_connections() {
	on pf "awk '/=established/ { print \$4 }' /sys/kernel/debug/mlx4_cm_pv/entries >/tmp/open"
	expect_eq "the open connections' entries" "$(on pf 'wc -l </tmp/open')" "$1"
}

# Reads one scrape after another, and prints each counter that fell.
fallen() {
	awk '/^mlx4.*_(total|bucket|sum|count)[{ ]/ { if ($NF + 0 < last[$1]) print; last[$1] = $NF + 0 }'
}

from_the_last_release() {
	local before established
	card_start_ipoib
	cm load "$OLD" quota=5000 min_hold=45
	expect_eq "the old version" "$(on pf cat /sys/module/mlx4_cm_pv/version)" 0.2.0
	on pf "echo 700 >/sys/class/infiniband/mlx4_0/cm_pv/functions/2/quota"
	on vf1 cm-probe connect "$SERVER:7000" 0 | grep 'event 8 with status 8'
	start_pinging vf1 7001
	await_module 60 entries/established 2
	note_open_connections 2
	before=$(lasting 1-11)
	established=$(read_module counters/established)
	on pf "mlx4-cm-pv metrics >/tmp/scrapes"
	cm upgrade "$NEW"
	on pf test ! -e /sys/kernel/livepatch/mlx4_cm_pv
	expect_eq "what lasts" "$(lasting 1-11)" "$before"
	expect_module counters/established="$established" entries/inherited=0 \
		functions/1/rejects_received/no_listener=1
	expect_eq "the counters that fell" "$(on pf "cat /tmp/scrapes; mlx4-cm-pv metrics" | fallen)" ""
	cm failures --function 1 | grep '7000 .* no listener'
	is_pinging vf1 7001
}

twenty_upgrades() {
	local before round made
	cm quota 1 600 --name web-1
	hold_connection 7002
	await_module 60 entries/established 4
	note_open_connections 4
	before=$(lasting 1-11)
	on vf2 serve steady rping -s -P -p 7003
	on vf1 start steady "bash -c 'until [ -e /tmp/enough ]; do
		rping -c -a $SERVER -p 7003 -C 1 -V >/dev/null 2>&1 && echo made || echo failed; sleep 1; done'"
	on pf start scraper "bash -c 'until [ -e /tmp/enough ]; do mlx4-cm-pv metrics; sleep 1; done'"
	for round in {1..20}; do
		cm upgrade "$NEW" >/dev/null
		expect_eq "what lasts after upgrade $round" "$(lasting 1-11)" "$before"
		on pf "mlx4-cm-pv metrics >>/tmp/scrapes"
	done
	on_each 'pf vf1' touch /tmp/enough
	made=$(on vf1 finish steady)
	echo "$(grep -c made <<<"$made") connections were made meanwhile"
	expect_eq "how they went" "$(sort -u <<<"$made")" made
	expect_eq "the counters that fell in scrapes" "$(on pf finish scraper | fallen)" ""
	expect_eq "the counters that fell between upgrades" "$(on pf cat /tmp/scrapes | fallen)" ""
	is_pinging vf1 7001
	stop_pinging vf1 7001
}

has_its_quota() {
	[ "$(on pf "cat /sys/class/infiniband/$1/cm_pv/functions/1/quota")" = 600 ]
}

# The real udev runs the shipped rule.
the_settings_last() {
	local temporary
	on pf "cp /project/tools/mlx4-cm-pv/90-mlx4-cm-pv.rules /usr/lib/udev/rules.d/ &&
		cp \$(command -v mlx4-cm-pv) /usr/bin/"
	on pf start udev /usr/lib/systemd/systemd-udevd
	on pf await udevadm control --ping
	cm quota --temporary 2 800
	for temporary in 5000 default; do
		cm quota --temporary 1 "$temporary"
		cm upgrade "$NEW"
		on pf udevadm settle
		cm apply
		expect_module functions/1/quota_override="$temporary" functions/2/quota=800
	done

	on pf 'rmmod mlx4_ib && modprobe mlx4_ib'
	wait_for 120 has_its_quota '*'
	expect_eq "the temporary quota" "$(on pf 'cat /sys/class/infiniband/*/cm_pv/functions/2/quota')" 5000

	on pf "rdma dev set \$(ls /sys/class/infiniband) name ibp1s0"
	has_its_quota ibp1s0
	cm unload
	cm load "$NEW"
	has_its_quota ibp1s0
	cm quota web-1 | grep -E '^ibp1s0 +1 .* 600 +600 +web-1$'

	on pf "echo 'version = 1' >/etc/mlx4-cm-pv.toml"
	expect_eq "what apply changed" "$(cm apply)" "ibp1s0: function 1: quota=default (was 600)"
	cm unload
}

begin 6
check "a guest's load is refused, and taints nothing" a_guest_is_refused_untainted
require "an upgrade from the last release keeps states, quotas and counters" from_the_last_release
check "twenty upgrades under rping and new connections forget nothing" twenty_upgrades
check "a quota from the file outlasts an upgrade, a driver reload and a rename" the_settings_last
end
