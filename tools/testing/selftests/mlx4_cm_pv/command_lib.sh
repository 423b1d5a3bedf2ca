# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# traffic.sh, and running the static mlx4-cm-pv on the module.

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/traffic.sh
. "$(dirname "${BASH_SOURCE[0]}")/traffic.sh"

# The static build, in place of the one on PATH.
require_files build/command/mlx4-cm-pv
cp "$TOP/build/command/mlx4-cm-pv" "$MODULES/mlx4_cm_pv.ko" "$STAGE/"

# says STATUS ARGUMENT...: runs the command, and keeps what it printed.
says() {
	local status=0
	said=$(mlx4-cm-pv "${@:2}" 2>&1) || status=$?
	[ "$status" = "$1" ] || fail "'${*:2}' ended with $status, not $1: $said"
}

# said PATTERN...: each matches a whole line of that.
said() {
	local pattern
	for pattern; do
		grep -Eqx -- "$pattern" <<<"$said" || fail "no line is '$pattern' in: $said"
	done
}

load() {
	says "$1" load --module "$STAGE/mlx4_cm_pv.ko" "${@:2}"
}

upgrade() {
	says "$1" upgrade --module "$STAGE/mlx4_cm_pv.ko" "${@:2}"
}
