# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Where a test finds the project's files, and when it skips for want of something.
# Under 'make test' a skip is a failure.

KSFT_SKIP=4

# TOP is the checkout, or the copies of its files that were installed with the tests.
TOP=${BASH_SOURCE[0]%/*}
[[ $TOP == /* ]] || TOP=$PWD/$TOP
if [ -d "$TOP/support" ]; then
	TOP+=/support
else
	TOP+=/../../../..
fi

skip_test() {
	echo "KTAP version 1"
	echo "1..0 # SKIP $*"
	exit $KSFT_SKIP
}

require_programs() {
	local program
	for program; do
		type -P "$program" >/dev/null || skip_test "there is no $program"
	done
}

# require_files PATH...: below TOP.
require_files() {
	local path
	for path; do
		[ -e "$TOP/$path" ] || skip_test "$path of the checkout is not here"
	done
}

require_livepatch() {
	[ -d /sys/kernel/livepatch ] || skip_test "this kernel has no livepatch"
}

# The opening comment of the running script asks for a guest.
is_kernel_test() {
	local line
	while read -r line && [[ $line == '#'* ]]; do
		[[ $line != '# guest: '* || $line == *' none' ]] || return 0
	done <"$0"
	return 1
}

use_installed_modules() {
	local built_for
	MODULES=$TOP/build/modules PATH=$TOP/build/cargo/release:$PATH:/usr/sbin:/sbin
	export MODULES
	require_programs modinfo
	read -r built_for _ < <(modinfo -F vermagic "$MODULES/mlx4_cm_pv.ko")
	[ "$built_for" = "$(uname -r)" ] || skip_test "the modules were built for Linux $built_for"
}

# The tests unload mlx4_ib and this module, which a host in service must be spared.
require_kernel() {
	local module
	[ ! -d "$TOP/build/modules" ] || use_installed_modules
	for module in mlx4_cm_pv.ko mlx4_cm_standin.ko; do
		[[ -n ${MODULES:-} && -e $MODULES/$module ]] || skip_test "MODULES names no folder with $module"
	done
	[ "$EUID" = 0 ] || skip_test "this needs root"
	[ ! -d /sys/module/mlx4_cm_pv ] || skip_test "mlx4_cm_pv is loaded; rmmod it first"
	! compgen -G '/sys/bus/pci/drivers/mlx4_core/*:*' >/dev/null || skip_test "this host has a real card"
	[ -d /sys/module/mlx4_ib ] || modprobe -qn mlx4_ib || skip_test "this kernel has no mlx4_ib"
}

if [ -f "$0" ] && is_kernel_test; then
	require_kernel
fi
