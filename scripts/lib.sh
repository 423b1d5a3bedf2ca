# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the scripts share.

in_sysroot() {
	[ -d /cache/sysroot ]
}

cache_directory() {
	if in_sysroot; then
		echo /cache
	else
		echo "${XDG_CACHE_HOME:-$HOME/.cache}/mlx4_cm_pv"
	fi
}

# required_options FRAGMENT...: their lines, less two kinds. Only the tests of other
# livepatches want livepatch, and DWARF in the modules can stand in for BTF.
required_options() {
	grep -hE '^(# )?CONFIG_' "$@" | grep -vE '^CONFIG_(LIVEPATCH|DEBUG_INFO\w*|BPF_SYSCALL)=' | LC_ALL=C sort -u
}

say() {
	printf '  %-8s%s\n' "$1" "$2" >&2
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

# Prints the calling script's opening comment.
usage() {
	sed -n '3,/^[^#]/s/^# \?//p' "$0" >&2
	exit 2
}

# step LABEL TEXT COMMAND...: runs a long command, showing that it is alive, and
# its output only if it fails.
step() {
	local label=$1 text=$2 log ticker status=0
	shift 2
	log=$(mktemp)
	say "$label" "$text"
	(
		exec 9>&-
		start=$SECONDS
		while sleep 15 2>/dev/null && [ -e "$log" ]; do
			say "" "$((SECONDS - start)) s: $(tail -n 1 "$log" | cut -c 1-60)"
		done
	) >/dev/null &
	ticker=$!
	"$@" >"$log" 2>&1 || status=$?
	kill "$ticker" 2>/dev/null || true
	[ "$status" = 0 ] || tail -n 40 "$log" >&2
	rm -f "$log"
	[ "$status" = 0 ] || die "failed: $text"
}
