#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The guest's part of test_install.sh: check, load, connect, and remove.
#
#   installed_host.sh packages|clone

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/rigs/softroce.sh
. tools/rigs/softroce.sh

remove_packages() {
	local metrics=/var/lib/prometheus/node-exporter/mlx4_cm_pv.prom
	systemctl start mlx4-cm-pv-metrics.service
	test -s "$metrics"
	dpkg --purge mlx4-cm-pv-dkms mlx4-cm-pv
	test ! -e "$metrics"
}

# The packages' host was booted by systemd. This then leaves it as if it had not been.
it_came_up_served() {
	expect_eq "the first process" "$(</proc/1/comm)" systemd
	expect_eq "the state and min_hold when libvirtd started" "$(xargs </run/what-guests-find)" 'attached 77'
	systemctl is-active mlx4-cm-pv.service
	mlx4-cm-pv unload
	rmmod mlx4_cm_standin
}

remove_clone() {
	make -s -C /root/clone uninstall
}

pings() {
	wc -l </tmp/pings
}

has_pinged_beyond() {
	[ "$(pings)" -gt "$1" ]
}

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

serve_a_connection() {
	local client server tainted

	export PATH=$SOFTROCE/bin:/usr/local/bin:/usr/sbin:/usr/bin
	tainted=$(</proc/sys/kernel/tainted)
	mlx4-cm-pv check
	test ! -d /sys/module/mlx4_cm_pv
	expect_eq "the taint after a check" "$(</proc/sys/kernel/tainted)" "$tainted"
	mlx4-cm-pv load
	mlx4-cm-pv check
	expect_attrs mlx4_0 state=attached
	expect_eq "the command" "$(mlx4-cm-pv --version)" "mlx4-cm-pv $(</sys/module/mlx4_cm_pv/version)"

	serve peer rping -s -a peer
	server=$!
	spawn vf1 stdbuf -oL rping -c -a peer -v >/tmp/pings
	client=$!
	wait_for 120 has_pinged_beyond 0
	# Left running, it would starve the rest.
	kill -STOP "$client"

	mlx4-cm-pv status | tee /tmp/status
	grep -Eq '^  1 +- +1 +1 +65536 +0 +0 +-$' /tmp/status
	mlx4-cm-pv connections --function 1 | grep established
	mlx4-cm-pv metrics |
		grep -xF 'mlx4_cm_pv_function_entries{device="mlx4_0",function="1",state="established"} 1'

	"remove_$1"
	hash -r
	test ! -d /sys/module/mlx4_cm_pv
	expect_failure '^$' command -v mlx4-cm-pv
	expect_failure 'not found' modinfo mlx4_cm_pv
	expect_eq "the C code's entries" "$(standin c-entries 0)" 1

	# The server ends only if the C code passes the client's DREQ with the module's id.
	local before=$(($(pings) + 1))
	kill -CONT "$client"
	wait_for 120 has_pinged_beyond "$before"
	kill "$client"
	wait_for 120 has_ended "$server"
	softroce log | tee /tmp/mads
	grep -q DREP /tmp/mads
}

[[ ${1:-} =~ ^(packages|clone)$ ]] || fail "give 'packages' or 'clone'"
if [ "$1" = packages ]; then
	ktap_set_plan 2
	check it_came_up_served it_came_up_served
else
	ktap_set_plan 1
fi
softroce up --flat || exit
cd / || exit
# From here on, neither the checkout nor the cache can be seen.
mount -t tmpfs none /project && mount -t tmpfs none /cache || exit
check "$1" serve_a_connection "$1"
umount /project /cache
softroce down
ktap_finished
