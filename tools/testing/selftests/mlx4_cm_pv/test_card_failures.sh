#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Ways for a connection to fail on the ConnectX-3 model. 'mlx4-cm-pv failures'
# explains each, and a Prometheus on the PF's host, which scrapes node_exporter
# there, raises a shipped alert for those that recur.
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

# start_clients GUEST NAME COUNT ADDRESS
start_clients() {
	on "$1" "for n in \$(seq $3); do start $2\$n cm-probe connect $4 0; done"
}

# Each failure has a port of its own, so that their waits can overlap.
stage_failures() {
	local mras port
	on pf "start audit mlx4-cm-pv audit --duration 3000 --pcap $SAVED && await grep -q ^Watching /tmp/audit"
	on pf mlx4-cm-pv quota 1 --name web-1
	run_rping
	on vf2 cm-probe connect "$CLIENT:7000" 0 | grep 'event 8 with status 8'
	expect_eq "the rejected tries" "$(on vf1 "for n in {1..34}; do cm-probe connect $SERVER:7001 0; done" |
		grep -c 'event 8 with status 8')" 34

	mras=$(count_messages "$WIRE" MRA)
	on vf2 serve stalled cm-probe accept "$SERVER:7004" --after 3000
	on vf2 serve abandoned cm-probe accept "$SERVER:7005" --after 3000
	on vf2 serve slow cm-probe accept "$SERVER:7007" --after 130
	# cm-probe would do without the RTU, and so never resend its REP.
	for port in 7003 7013 7023; do
		on vf2 serve "lost_rep$port" rping -s -a "$SERVER" -p "$port"
	done
	card_control fault 'drop REQ from 2; drop REP from 2'
	start_clients vf2 lost_req 3 "$CLIENT:7002"
	for port in 7003 7013 7023; do
		start_clients vf1 "lost_rep$port" 1 "$SERVER:$port"
	done
	start_clients vf1 stalled 1 "$SERVER:7004"
	start_clients vf1 killed 3 "$SERVER:7005"
	wait_for 120 has_more_than $((mras + 3)) MRA
	on vf1 'signal killed1 KILL && signal killed2 KILL && signal killed3 KILL'

	sleep 120
	await_module 60 functions/2/timeouts/rep 3
	card_control heal
	# This server sends its REP only once, so none may be dropped by then.
	start_clients vf1 slow 1 "$SERVER:7007"
	on pf mlx4-cm-pv failures
}

# rows FUNCTION SERVICE: the peer, count and description of each.
rows() {
	on pf "mlx4-cm-pv failures --json --function $1 --service $2 2>/dev/null" |
		jq -r '.[] | "\(.peer) \(.count) \(.description)"'
}

has_row() {
	rows "$1" "$2" | grep -- "$3"
}

# await_row FUNCTION SERVICE PATTERN
await_row() {
	local deadline=$((SECONDS + 240))
	until has_row "$@"; do
		[ "$SECONDS" -lt "$deadline" ] || fail "no row says '$3' in: $(on pf mlx4-cm-pv failures)"
		sleep 5
	done
}

# explained FUNCTION PEER SERVICE WORDS ALERT LABEL: a row, and the alert that goes with it.
explained() {
	await_row "$1" "$3" "^$2 .*$4"
	await_data 180 "ALERTS{alertstate=\"firing\",alertname=\"Mlx4CmPv$5\",function=\"$1\",$6}"
}

no_listener() {
	explained 1 "$SERVER" 7001 "34 rejected by the peer: no listener" HandshakesRejected 'name="web-1"'
	explained 2 "$CLIENT" 7001 "34 rejected by the function: no listener" HandshakesRejected 'reason="no_listener"'
}

a_single_failure() {
	has_row 2 7000 "1 rejected by the peer: no listener"
	has_data 'absent(ALERTS{function="2",direction="received",reason="no_listener"})'
}

killed_client() {
	explained 1 "$SERVER" 7005 "given up by the function" HandshakesRejected 'reason="timeout"'
	explained 2 "$CLIENT" 7005 "given up by the peer" HandshakesRejected 'reason="timeout"'
}

slow_servers() {
	wait_for 300 on vf1 'test -s /tmp/slow1.status 2>/dev/null'
	on vf1 finish slow1
	has_row 1 7004 "the peer asked for more time, and has not answered yet"
	has_row 2 7004 "the function asked for more time, and has not answered yet"
	expect_eq "the rows of the server that accepted" "$(rows 1 7007; rows 2 7007)" ""
	expect_module timeouts/mra=0
}

# Only a connection with a QP of its own keeps its place in a full function.
full_quota() {
	start_pinging vf1 7008
	on pf mlx4-cm-pv quota 1 1 --temporary
	start_clients vf1 over_quota 8 "$SERVER:7006"
	explained 1 "$SERVER" 7006 "over quota" ConnectionsRefused 'reason="over_quota"'
	on vf1 "for n in {1..8}; do stop over_quota\$n; done"
	on pf mlx4-cm-pv quota 1 default --temporary
}

cable_out() {
	card_control link down
	on pf await eval "'mlx4-cm-pv status | grep -q \"port 1 is down\"'"
	on pf mlx4-cm-pv check | grep '^warn .*port 1 is down'
	on vf1 stop client7008
	await_row 1 7008 "no answer to a DREQ.* this host's port 1 is down"
}

new_tenant() {
	on pf mlx4-cm-pv flush --forget --yes web-1
	expect_eq "the rows" "$(on pf "mlx4-cm-pv failures --json --function 1 2>/dev/null" | jq length)" 0
	expect_module functions/1/{entries/peak,counters/established,rejects_received/no_listener}=0
	has_row 2 7001 "no listener"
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

begin 17
require "the network comes up" card_start_network
require "the module attaches" attach
check "Prometheus scrapes the metrics from node_exporter" start_monitoring
require "the failures are staged" stage_failures
check "no listener, 34 times, takes one row" no_listener
check "an earlier failure is still listed, and alone raises no alert" a_single_failure
check "a lost REQ" explained 2 "$CLIENT" 7002 "no answer from the peer to a REQ" HandshakesUnanswered 'stage="req"'
check "a lost REP" explained 2 "$CLIENT" 7003 "no answer from the peer to a REP" HandshakesUnanswered 'stage="rep"'
check "a server that is slow has not failed" slow_servers
check "a killed client" killed_client
check "a full quota" full_quota
check "each query of the dashboard returns data" dashboard_has_data
check "the audit's capture, with the module loaded, replays and decodes" capture_replays
check "this host's cable is out" cable_out
check "a new tenant starts afresh" new_tenant
end
