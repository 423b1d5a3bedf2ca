#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the commands that the manual shows for root, as they stand there, on the
# PF's host of the ConnectX-3 model while its guests connect.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

# These need apt and systemd, which the hosts of test_install.sh have.
ELSEWHERE=$'Booting and monitoring\nInstalling'

# An audit is ended early, as by Ctrl-C.
# shellcheck disable=SC2016
SHELL_SETUP='mkdir -p /tmp/manual && cd /tmp/manual
mlx4-cm-pv() {
	if [ "$1" = audit ]; then
		timeout --preserve-status --signal INT 40 mlx4-cm-pv "$@"
	else
		command mlx4-cm-pv "$@"
	fi
}'

# Prints each command of the manual after its section's title and a tab.
all_commands() {
	awk '/^(===+|---+)$/ { title = last } sub(/^   # /, "") { print title "\t" $0 } { last = $0 }' \
		"$TOP"/Documentation/*.rst
}

# follow SECTION: each of its commands must succeed. Sets output.
follow() {
	local commands
	commands=$(all_commands | awk -F '\t' -v title="$1" '$1 == title { print $2 }')
	[ -n "$commands" ] || fail "the manual has no commands under '$1'"
	echo "$1" >>"$card/followed"
	commands=$SHELL_SETUP$'\n'$commands
	output=$(on pf "bash -e -o pipefail -c ${commands@Q}") || fail "$commands"$'\n'"$(tail -n 20 <<<"$output")"
}

# shows PATTERN...: each is in that output.
shows() {
	local pattern
	for pattern; do
		grep -E -m 1 -- "$pattern" <<<"$output" || fail "'$pattern' is not in: $(tail -n 40 <<<"$output")"
	done
}

# Indexing all of the kernel's modules would take minutes, so only these are kept.
install_module() {
	local release
	release=$(on pf uname -r)
	on pf "mkdir /tmp/modules && cp \$MODULES/mlx4_cm_pv.ko /tmp/modules/ && cd /lib/modules/$release &&
		modprobe --show-depends -a mlx4_ib mlx4_en | grep -o 'kernel/[^ ]*' | sort -u | xargs cp --parents -t /tmp/modules &&
		mount --bind /tmp/modules /lib/modules/$release && depmod 2>/dev/null"
}

# vf1 holds one connection, and keeps asking for a port on which nobody listens.
prepare() {
	card_start_network
	hold_connection 7001
	on vf1 start refused "bash -c 'while sleep 2; do cm-probe connect $SERVER:7000 0; done'"
	on pf mkdir -p /var/lib/prometheus/node-exporter
	install_module
}

deciding() {
	follow Deciding
	shows '^Saw [1-9][0-9]* CM messages' 'It would have done no harm'
}

loading() {
	follow Loading
	shows '^ok +module ' 'attached, took over [1-9]' 'mlx4_0: served by the module'
	follow "Guests under libvirt or Proxmox"
	shows '^mlx4_0 +1 .* web-1$'
}

diagnosing() {
	with_lib pf wait_for 60 grep -q reason=8 /sys/kernel/debug/mlx4_cm_pv/failures
	follow "A guest cannot connect"
	shows '1 \(web-1\) .* 7000 .* rejected by the peer: no listener'
	follow "There is no row"
	shows "^mlx4_0 +1 .* $SERVER +7000 " 'more rows? cannot be judged'
	follow "A wrong P_Key"
	shows '/pkey_idx/0:0$' '/pkeys/0:0xffff$'
}

tracing() {
	on vf1 modprobe ib_umad
	on vf1 start stray "bash -c 'while sleep 2; do cm-probe disconnect 0xa 0x7 1 $(gid_of vf2); done'"
	with_lib pf wait_for 120 grep -qvx 0 /sys/class/infiniband/mlx4_0/cm_pv/functions/1/counters/expired
	follow Tracepoints
	on vf1 stop stray
	shows 'mlx4_cm_pv:mlx4_cm_pv_translate: mlx4_0 outbound REQ function=1 ' \
		'mlx4_cm_pv:mlx4_cm_pv_state: .* state=req_sent->closing' \
		'mlx4_cm_pv:mlx4_cm_pv_free: .* reason=rejected' \
		'mlx4_cm_pv:mlx4_cm_pv_drop: .* reason=unknown id' \
		'^@\[1, unknown id\]: [1-9]'
}

settings_and_monitoring() {
	follow Settings
	shows '^mlx4_0 +0 .* 500000 ' 'min_hold=120 is a temporary override'
	expect_module functions/0/quota_override=default
	follow Monitoring
	on pf cat /var/lib/prometheus/node-exporter/mlx4_cm_pv.prom | promtool check metrics
}

upgrading() {
	follow Upgrading
	shows 'handed back [1-9]' 'took over [1-9]' 'mlx4_0: served by the module'
}

reporting() {
	follow "Reporting a bug"
	on pf "cd /tmp/manual && grep -q attached log.txt && grep -q web-1 status.json && grep -q 'no listener' failures.json"
	on pf cm-probe list /tmp/manual/trouble.pcap | grep -c ' REQ '
}

new_tenant() {
	on vf1 stop refused
	card_power_off vf1
	follow "Giving a VF to a new tenant"
	shows 'forgot its counters' '^mlx4_0 +1 .* web-2$'
	expect_module functions/1/{entries/total,rejects_received/no_listener}=0
}

changing_num_vfs() {
	card_power_off vf2
	follow "Changing \`\`num_vfs\`\`"
	await_module 120 state attached
	expect_module counters/multiplexed=0
}

backing_out() {
	follow "Backing out"
	shows 'the C code serves'
	on pf test ! -e /sys/module/mlx4_cm_pv
}

nothing_is_left_out() {
	expect_eq "the sections that were not followed" \
		"$(all_commands | cut -f 1 | grep -vxFf "$card/followed" | sort -u)" "$ELSEWHERE"
}

begin 14
require "the module is installed, and the guests connect" prepare
check deciding deciding
require loading loading
for step in diagnosing tracing settings_and_monitoring upgrading reporting new_tenant changing_num_vfs \
	backing_out nothing_is_left_out; do
	check "$step" "$step"
done
end
