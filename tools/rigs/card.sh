# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the ConnectX-3 model and guests on it. Source this in the sysroot.
#
#     pf: mlx4_ib, the module     vf1: 192.0.2.1     vf2: 192.0.2.2
#               |                       |                  |
#            pf.sock                 vf1.sock           vf2.sock
#               +----------------- connectx3 --------------+
#
# CARD_NAME is what the logs' names in build/logs begin with, and CARD_TIMEOUT
# how many seconds a guest may live. LINK is the kind of each port: ib, eth, or
# two such as ib,eth. CARD_VFS is mlx4_core's num_vfs.

: "${CARD_NAME:=card}" "${CARD_TIMEOUT:=3000}" "${LINK:=ib}" "${CARD_VFS:=2}"
PATH=/project/build/cargo/release:$PATH

card_error() {
	echo "${0##*/}: $*" >&2
	return 1
}

# card_start [OPTION...]: starts the model, which with its guests ends when this
# shell does. CARD_LINK is its --link.
card_start() {
	card=$(mktemp -d)
	mkdir -p /project/build/logs
	card_log=/project/build/logs/$CARD_NAME-model.log
	connectx3 serve "$card" --ports "$LINK" --link "${CARD_LINK:-manual}" "$@" 2>"$card_log" &
	card_model=$!
	trap card_clean_up EXIT
	until [ -S "$card/control.sock" ]; do
		kill -0 "$card_model" 2>/dev/null || card_error "$(<"$card_log")" || return
		sleep 0.1
	done
}

card_clean_up() {
	local file
	for file in "$card"/*.pid; do
		[ ! -e "$file" ] || kill "$(<"$file")" 2>/dev/null || true
	done
	kill "$card_model" 2>/dev/null || true
	wait
	rm -rf "$card"
}

card_control() {
	connectx3 control "$card" "$@"
}

# card_boot GUEST [FUNCTION...]: starts a guest with the function of its name, or
# with those given. It does not wait; the first 'on' does. With CARD_CLOCK=count,
# each instruction takes the guest one nanosecond. CARD_CPUS is its number of CPUs.
card_boot() {
	local guest=$1 at=$card/$1 function port=0 argument options qemu
	[ $# = 1 ] || shift
	# On a busy host a guest can fail its timer check, or misjudge its TSC tenfold.
	options=(--append "no_timer_check clocksource=acpi_pm")
	[ "${CARD_CLOCK:-}" != count ] ||
		options=(--append "clocksource=tsc tsc=reliable nowatchdog" --qemu -icount --qemu shift=0)
	rm -f "$at".{in,out,status}
	mkfifo "$at".{in,out}
	qemu=(-pidfile "$at.pid"
		-chardev "pipe,id=agent,path=$at" -device "virtserialport,chardev=agent,name=agent"
		-chardev "socket,id=prompt,path=$at.prompt,server=on,wait=off" -device "virtconsole,chardev=prompt")
	for function; do
		qemu+=(-device "pcie-root-port,id=$function,chassis=$((++port))" -device
			"{\"driver\":\"vfio-user-pci\",\"bus\":\"$function\",\"socket\":{\"type\":\"unix\",\"path\":\"$card/$function.sock\"}}")
	done
	for argument in "${qemu[@]}"; do
		options+=(--qemu "$argument")
	done
	{
		local status=0
		/project/scripts/vm --name "$CARD_NAME-$guest" --timeout "$CARD_TIMEOUT" --cpus "${CARD_CPUS:-1}" \
			"${options[@]}" tools/rigs/card/guest || status=$?
		echo "$status" >"$at.status"
	} >"$at.errors" 2>&1 &
}

# on GUEST COMMAND...: runs a line of shell in a guest, with its output and its
# status. The functions of tools/rigs/card/guest are there to call.
on() {
	local guest=$1 at=$card/$1 tag=$SRANDOM
	shift
	[ -p "$at.in" ] || card_error "there is no guest called '$guest'" || return
	# The pipe stays open, or it would forget a line that QEMU has yet to read.
	{ printf '%s %q\n' "$tag" "$*" >&3 && card_read_reply; } 3<>"$at.in" <>"$at.out"
}

card_read_reply() {
	local line part=''
	while :; do
		if IFS= read -r -t 1 line; then
			line=$part$line part=''
			case $line in
			"$tag|"*) printf '%s\n' "${line#*|}" ;;
			"$tag="*) return "${line#*=}" ;;
			esac
		elif [ -e "$at.status" ]; then
			card_error "$guest has stopped: $(<"$at.errors")"
			return
		else
			part+=$line
		fi
	done
}

# on_each 'GUEST...' COMMAND...: as 'on', in several guests at once.
on_each() {
	local guest job jobs=() status=0
	for guest in $1; do
		on "$guest" "${@:2}" &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do
		wait "$job" || status=$?
	done
	return "$status"
}

card_boot_all() {
	card_boot pf
	card_boot vf1
	card_boot vf2
}

# Waits until the ports of pf, vf1 and vf2 are active.
card_load_drivers() {
	on pf "load_driver num_vfs=$CARD_VFS && name_vfs" &&
		card_control link up &&
		on_each 'pf vf1 vf2' 'load_driver && await port_is_active'
}

# Gives vf1 and vf2 their addresses, on their first ports.
card_start_network() {
	# shellcheck disable=SC2016
	on_each 'vf1 vf2' 'start_network "192.0.2.${HOSTNAME##*vf}"'
}

card_start_ipoib() {
	card_start_network
}

# card_kill GUEST: as if its power were cut.
card_kill() {
	kill -KILL "$(<"$card/$1.pid")"
	card_await_end "$1"
	rm "$card/$1".{pid,status,in}
}

card_await_end() {
	until [ -s "$card/$1.status" ]; do
		sleep 0.1
	done
}

# card_power_off GUEST: fails if it had crashed or warned.
card_power_off() {
	echo 1<>"$card/$1.in"
	card_await_end "$1"
	rm "$card/$1.in"
	[ "$(<"$card/$1.status")" = 0 ] || card_error "$(<"$card/$1.errors")"
}

# Shuts the guests down, the PF's last. Fails if one of them had crashed or
# warned, or if the model met a command that it does not know.
card_finish() {
	local file status=0
	for file in "$card"/vf*.in "$card/pf.in"; do
		[ ! -e "$file" ] || card_power_off "$(basename "$file" .in)" || status=1
	done
	card_control status | grep -qx 'unknown commands: 0' ||
		card_error "the model failed: $(grep -A 3 -E 'unknown command|panicked' "$card_log")" || status=1
	return "$status"
}
