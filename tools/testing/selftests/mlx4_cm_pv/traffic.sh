# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# lib.sh, and traffic through the stand-in device; see 'cm-traffic --help'.

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

export LC_ALL=C
stage standin cm-traffic
if [ ! -e "$STAGE/preloaded" ]; then
	preload standin cm-traffic awk cat dmesg grep insmod rm rmmod sed sleep sort wc xargs
	: >"$STAGE/preloaded"
fi
# Sets of connections are files in here.
cd "$(mktemp -d)" || exit

CM_PV=/sys/class/infiniband/mlx4_0/cm_pv
PARAMETERS=/sys/module/mlx4_cm_pv/parameters
STANDIN=/sys/module/mlx4_cm_standin/parameters
ENTRIES=/sys/kernel/debug/mlx4_cm_pv/entries
ENOENT=-2 ENOMEM=-12 EINVAL=-22

# attach [PARAMETER...]: mlx4_0, served by the module, and a new mark in the log.
# shellcheck disable=SC2120
attach() {
	standin create 0
	load_module "$@"
	expect_log "mlx4_0: attached, took over 0 entries"
}

# send STATUS WAY MESSAGE [KEY=VALUE...]: one MAD, which must get that status.
# Sets receiver, local_id and remote_id to what came out.
send() {
	local expected=$1 answer status
	shift
	answer=$(cm-traffic send "$@")
	read -r status receiver local_id remote_id <<<"$answer"
	expect_eq "the status of $*" "$status" "$expected"
}

# connect FUNCTION ID [KEY=VALUE...]: an active handshake with peer id 7. The
# keys are the REQ's. Sets pv to the wire id.
connect() {
	send 0 out req vf="$1" local="$2" "${@:3}"
	pv=$local_id
	send 0 in rep local=7 remote="$pv"
	send 0 out rtu vf="$1" local="$2" remote=7
}

# qpn FUNCTION ID: the QP of that connection in a set.
qpn() {
	echo $((($1 << 16) + $2))
}

# hold_qps FUNCTION COUNT: it gets the QPs of its connections with ids from 1 on.
hold_qps() {
	standin create-qp 0 "$1" "$(qpn "$1" 1)" "$2"
}

# disconnect FUNCTION ID
disconnect() {
	send 0 out dreq vf="$1" local="$2" remote=7
	send 0 in drep local=7 remote="$local_id"
}

# expect_mapped SET COUNT [KEY=VALUE...]
expect_mapped() {
	expect_eq "the number of mapped connections of $1" "$(cm-traffic mapped "$1" "${@:3}")" "$2"
}

# close SET [KEY=VALUE...]: each connection must end at the first try.
close() {
	cm-traffic advance "$@" until=drep
}

# expect_c_entries COUNT [DEVICE]
expect_c_entries() {
	expect_eq "the number of the C code's entries" "$(standin c-entries "${2:-0}")" "$1"
}

# describe: all that a hand-over should keep of functions 1 and 2, less the times that run on.
describe() {
	sed -E 's/ (expires|age)=[0-9]+/ \1=N/g' "$ENTRIES" | sort
	cat "$CM_PV"/{requests,counters/*,functions/[12]/{quota,entries/total}}
}

# start NAME churn|noise [KEY=VALUE...]: traffic that goes on until 'stop NAME'.
declare -A background
start() {
	: >"$1.running"
	cm-traffic "$2" "$1.running" "${@:3}" >"$1.count" &
	background[$1]=$!
}

stop() {
	local name
	for name; do
		rm "$name.running"
		wait "${background[$name]}"
		echo "$name: $(<"$name.count")"
		[ "$(<"$name.count")" -gt 0 ] || fail "$name sent nothing"
	done
}
