# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Soft-RoCE rig, as shell functions for a guest. Each host is a network
# namespace with a Soft-RoCE device, and may be named in place of its address.
#
#   vf1   192.0.2.1   --+-- mlx4_0 (stand-in) --+
#   vf2   192.0.2.2   --+                       | wire
#   peer  192.0.2.100 --------------------------+

SOFTROCE=/run/softroce
declare -gA SOFTROCE_HOSTS=([vf1]=192.0.2.1 [vf2]=192.0.2.2 [peer]=192.0.2.100)
# Both spare opening the host's files; see softroce_preload.
export PATH=$SOFTROCE/bin:/usr/sbin:/usr/bin:$PATH LC_ALL=C

softroce_help() {
	cat <<-'HELP'
		on HOST COMMAND...         run a command on vf1, vf2 or peer
		serve HOST COMMAND...      start a server there, and wait until it listens
		softroce log               every CM MAD, and what became of it
		softroce entries           how many entries the module or the C code holds
		softroce faults [RULE...]  replace the fault rules: softroce-switch --help
		softroce hits              how many MADs each rule struck
		softroce same-id ID        both functions' next connections pick this id
		softroce down, up          take the rig away, and set it up afresh
		softroce up --flat         with all hosts in the first network namespace
	HELP
}

softroce() {
	case ${1:-} in
	up | down | entries | help) "softroce_$1" "${@:2}" ;;
	log) cat "$SOFTROCE/log" ;;
	faults | hits | same-id) softroce-switch "$SOFTROCE" "$@" ;;
	*)
		softroce_help >&2
		return 2
		;;
	esac
}

softroce_fail() {
	echo "softroce: $*" >&2
	return 1
}

# softroce_await SECONDS COMMAND...: retries the command until it succeeds.
softroce_await() {
	local deadline=$((SECONDS + $1))
	until "${@:2}"; do
		((SECONDS < deadline)) || softroce_fail "gave up after $1 s on: ${*:2}" || return
		sleep 0.25
	done
}

# Sets the caller's array 'command' to what runs the arguments on a host.
softroce_command() {
	[[ $# -ge 2 && -v SOFTROCE_HOSTS[$1] ]] ||
		softroce_fail "give a host (vf1, vf2 or peer) and a command" || return
	[ -S "$SOFTROCE/control" ] || softroce_fail "the rig is down; run 'softroce up'" || return
	command=("${@:2}")
	if [ -e "/run/netns/$1" ]; then
		command=(ip netns exec "$1" "${command[@]}")
		return
	fi
	# With every address local, a client that is not bound would connect to itself.
	case " ${*:2} " in
	*" rping "*) command+=(-I "$1") ;;
	*" ucmatose "* | *" udaddy "* | *" cmtime "*) command+=(-b "$1") ;;
	esac
}

on() {
	local command
	softroce_command "$@" && "${command[@]}"
}

# As 'on' in the background, except that $! is the program itself.
spawn() {
	local command
	softroce_command "$@" || return
	"${command[@]}" &
}

softroce_listens() {
	[[ $(rdma resource show cm_id state LISTEN) == *" pid $1 "* ]]
}

serve() {
	spawn "$@" && softroce_await 60 softroce_listens $!
}

softroce_entries() {
	local module=/sys/class/infiniband/mlx4_0/cm_pv
	if [[ -d $module && $(<$module/state) == attached ]]; then
		cat $module/entries/total
	else
		standin c-entries 0
	fi
}

# With idle time skipped, the guest's timers run on whenever it opens one of the
# host's files, cached or not. Touching a file moves it into the overlay's memory.
softroce_preload() {
	local files=(/usr/bin/{rping,ucmatose,udaddy,ip,rdma,kmod,timeout,sleep,cat,grep,sed,dmesg}
		/usr/lib/*/libibverbs/librxe-*.so /usr/lib/*/libgcc_s.so.1)

	[ ! -d "$SOFTROCE/bin" ] || return 0
	mapfile -t files < <(ldd "${files[@]}" | grep -o '/[^ :]*' | sort -u)
	mapfile -t -O ${#files[@]} files < <(realpath "${files[@]}")
	touch -ch "${files[@]}" /{bin,sbin,lib,lib64} /usr/sbin/{ip,modprobe} /var/run \
		/etc/{ld.so.cache,localtime,*.conf} || return
	# Every client would load each of the other providers.
	mount -t tmpfs providers /etc/libibverbs.d && echo driver rxe >/etc/libibverbs.d/rxe.driver &&
		mkdir -p "$SOFTROCE/bin" &&
		cp "$(type -P softroce-switch)" "$(type -P standin)" "$SOFTROCE/bin" && hash -r
}

softroce_plug() {
	local host=$1 flat=$2

	if [ -n "$flat" ]; then
		# So that traffic between two local addresses takes the switch.
		sysctl -q "net.ipv4.conf.$host."{accept_local=1,arp_ignore=1} || return
	else
		ip netns add "$host" && ip link set "$host" netns "$host" || return
	fi
	# The long queue leaves all loss to the fault rules.
	on "$host" ip -batch - <<-SETUP || return
		link set lo up
		link set $host txqueuelen 32000 up
		address add ${SOFTROCE_HOSTS[$host]}/24 dev $host
	SETUP
	on "$host" rdma link add "rxe_$host" type rxe netdev "$host" || return
	grep -qw "$host" /etc/hosts || echo "${SOFTROCE_HOSTS[$host]} $host" >>/etc/hosts
}

softroce_up() {
	local host flat=${1:-}

	[[ ${1:---flat} == --flat ]] || softroce_fail "'$1' is not --flat" || return
	[ ! -S "$SOFTROCE/control" ] || softroce_fail "the rig is up already" || return
	modprobe -a mlx4_ib rdma_rxe rdma_ucm tun || return
	# Older Soft-RoCE sends and receives in the first namespace only.
	grep -qw rxe_ns_init /proc/kallsyms || flat=--flat
	[ -d /sys/module/mlx4_cm_standin ] || insmod "$MODULES/mlx4_cm_standin.ko" || return
	softroce_preload && standin create 0 master 2 || return
	# It outlives the caller, so it must not hold a pipe of the caller's open.
	setsid -f softroce-switch "$SOFTROCE" serve vf1=1 vf2=2 peer &>"$SOFTROCE/errors"
	softroce_await 60 test -S "$SOFTROCE/control" || softroce_fail "$(<"$SOFTROCE/errors")" || return
	for host in vf1 vf2 peer; do
		softroce_plug $host "$flat" || return
	done
}

softroce_is_unplugged() {
	! compgen -G '/sys/class/infiniband/rxe_*' >/dev/null
}

softroce_down() {
	local host

	# The interfaces go with the switch, and the Soft-RoCE devices with them. That takes
	# the debug kernel two minutes, with or without the module.
	softroce-switch "$SOFTROCE" stop && softroce_await 300 softroce_is_unplugged || return
	for host in vf1 vf2 peer; do
		[ ! -e /run/netns/$host ] || ip netns delete $host || return
	done
	standin destroy 0
}
