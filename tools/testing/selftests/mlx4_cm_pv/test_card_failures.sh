#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Six ways for a connection to fail on the ConnectX-3 model. Two minutes later
# 'mlx4-cm-pv failures' explains each, and a Prometheus on the PF's host, which
# scrapes node_exporter there, has raised a shipped alert for it.
#
# suite: long
# guest: none
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/card_lib.sh
. "$(dirname "$0")/card_lib.sh"

CLIENT=192.0.2.1
MONITORING=/project/tools/mlx4-cm-pv/monitoring
TEXTFILES=/var/lib/prometheus/node-exporter
SAVED=/project/build/logs/$CARD_NAME-audit.pcap

# The guest has no systemd, so a loop runs the service's own command.
start_monitoring() {
	local variable command config
	variable=$(sed -n 's/^Environment=//p' "$MONITORING/mlx4-cm-pv-metrics.service")
	command=$(sed -n 's|^ExecStart=/usr/bin/||p' "$MONITORING/mlx4-cm-pv-metrics.service")
	config="{global: {scrape_interval: 15s, evaluation_interval: 15s}, rule_files: [$MONITORING/alerts.yml],
		scrape_configs: [{job_name: node, static_configs: [{targets: ['127.0.0.1:9100']}]}]}"
	on pf "echo ${config@Q} | tr -d '\t' >/tmp/prometheus.yml"
	on pf "start timer env $variable sh -c 'while $command; do sleep 10; done'"
	on pf start exporter prometheus-node-exporter --web.listen-address=127.0.0.1:9100 \
		--collector.disable-defaults --collector.textfile
	on pf start prometheus prometheus --web.listen-address=127.0.0.1:9090 \
		--config.file=/tmp/prometheus.yml --storage.tsdb.path=/tmp/tsdb
	(await_data 600 'mlx4_cm_pv_attached_devices == 1') ||
		fail "$(on pf tail /tmp/timer /tmp/exporter /tmp/prometheus)"
	has_data "node_textfile_mtime_seconds{file=\"$TEXTFILES/mlx4_cm_pv.prom\"}"
	has_data 'node_textfile_scrape_error == 0'
}

# has_data QUERY: Prometheus has a result for it that is a number.
has_data() {
	local query
	query=$(jq -rn --arg query "$1" '$query | @uri')
	on pf "busybox wget -qO- 'http://127.0.0.1:9090/api/v1/query?query=$query' 2>/dev/null" |
		jq -ne 'any(inputs.data.result[]; .value[1] != "NaN")' >/dev/null
}

# await_data SECONDS QUERY: asks seldom, since each query is dear under emulation.
await_data() {
	local deadline=$((SECONDS + $1))
	until has_data "$2"; do
		[ "$SECONDS" -lt "$deadline" ] || fail "no data after $1 s for $2"
		sleep 5
	done
}

# Each failure has a port of its own, so that their waits can overlap.
stage_failures() {
	local mras
	on pf "start audit mlx4-cm-pv audit --duration 3000 --pcap $SAVED && await grep -q ^Watching /tmp/audit"
	run_rping
	on vf1 cm-probe connect "$SERVER:7001" 0 | grep 'event 8 with status 8'

	mras=$(count_messages "$WIRE" MRA)
	on vf2 serve stalled cm-probe accept "$SERVER:7004" --after 3000
	on vf2 serve abandoned cm-probe accept "$SERVER:7005" --after 3000
	# cm-probe would do without the RTU, and so never resend its REP.
	on vf2 serve lost_rep rping -s -a "$SERVER" -p 7003
	card_control fault 'drop REQ from 2; drop REP from 2'
	on vf2 start lost_req cm-probe connect "$CLIENT:7002" 0
	on vf1 start lost_rep cm-probe connect "$SERVER:7003" 0
	on vf1 start stalled cm-probe connect "$SERVER:7004" 0
	on vf1 start killed cm-probe connect "$SERVER:7005" 0
	wait_for 120 has_more_than $((mras + 1)) MRA
	on vf1 signal killed KILL

	on pf mlx4-cm-pv quota 1 1 --temporary
	on vf1 start over_quota cm-probe connect "$SERVER:7006" 0
	sleep 120
	on pf mlx4-cm-pv failures --json >"$card/failures"
	on pf mlx4-cm-pv failures
}

# explained FUNCTION PEER SERVICE WORDS ALERT LABEL: a row, and the alert that goes with it.
explained() {
	jq -r --arg who "$1 $2 $3" '.[] | select("\(.function) \(.peer) \(.service)" == $who) | .description' \
		"$card/failures" | grep "$4" || fail "function $1 has no row for $2 port $3 that says '$4'"
	await_data 90 "ALERTS{alertstate=\"firing\",alertname=\"Mlx4CmPv$5\",function=\"$1\",$6}"
}

no_listener() {
	explained 1 "$SERVER" 7001 "rejected by the peer: no listener" HandshakesRejected 'reason="no_listener"'
	explained 2 "$CLIENT" 7001 "rejected by the function: no listener" HandshakesRejected 'reason="no_listener"'
}

killed_client() {
	explained 1 "$SERVER" 7005 "given up by the function" HandshakesRejected 'reason="timeout"'
	explained 2 "$CLIENT" 7005 "given up by the peer" HandshakesRejected 'reason="timeout"'
}

stalled_server() {
	explained 1 "$SERVER" 7004 "the peer asked for more time" HandshakesUnanswered 'stage="mra"'
	explained 2 "$CLIENT" 7004 "the function asked for more time" HandshakesUnanswered 'stage="mra"'
}

dashboard_has_data() {
	local query queries
	mapfile -t queries < <(jq -r '.panels[].targets[].expr,
		(.templating.list[].query | capture("label_values\\((?<metric>\\w+),").metric)' "$MONITORING/dashboard.json")
	expect_between "the number of queries" ${#queries[@]} 10 100
	for query in "${queries[@]}"; do
		has_data "${query//\$instance/.*}" || fail "no data for $query"
	done
}

capture_replays() {
	on pf 'signal audit INT && finish audit' | grep '^The module is loaded'
	scenario replay "$SAVED"
	tshark -r "$SAVED" -Y 'infiniband.cm.req.serviceid.dport == 7002' 2>/dev/null | grep -m 1 ConnectRequest
}

begin 14
require "the network comes up" card_start_network
require "the module attaches" attach
check "Prometheus scrapes the metrics from node_exporter" start_monitoring
require "the failures are staged" stage_failures
check "no listener" no_listener
check "a lost REQ" explained 2 "$CLIENT" 7002 "no answer from the peer to a REQ" HandshakesUnanswered 'stage="req"'
check "a lost REP" explained 2 "$CLIENT" 7003 "no answer from the peer to a REP" HandshakesUnanswered 'stage="rep"'
check "a stalled server" stalled_server
check "a killed client" killed_client
check "a full quota" explained 1 "$SERVER" 7006 "over quota" ConnectionsRefused 'reason="over_quota"'
check "each query of the dashboard returns data" dashboard_has_data
check "the audit's capture, with the module loaded, replays and decodes" capture_replays
end
