# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# KTAP output, assertions and module handling for the selftests.
#
# MODULES names the directory with mlx4_cm_pv.ko and mlx4_cm_standin.ko. It also
# marks this kernel as one that may be tested: without it, nothing here touches
# the kernel. Documentation/testing.rst shows how to write a test.

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/requirements.sh
. "${BASH_SOURCE[0]%/*}/requirements.sh"

ENABLED=/sys/module/mlx4_cm_pv/enabled
KMEMLEAK=/sys/kernel/debug/kmemleak
STAGE=/tmp/mlx4_cm_pv-selftests
SPLAT='BUG:|WARNING:|Oops|Call Trace:|INFO: task|detected stalls?|rust_kernel: panicked'

ktap_planned='' ktap_passed=0 ktap_failed=0

# A pipe that never speaks. Under emulation, waiting on it costs far less than sleep(1).
exec {silence}<> <(:)

# KTAP, under the names that the kernel's ktap_helpers.sh uses.

ktap_print_header() {
	echo "KTAP version 1"
}

ktap_print_msg() {
	local text="$*"
	echo "# ${text//$'\n'/$'\n'# }"
}

ktap_set_plan() {
	ktap_planned=$1
	echo "1..$1"
}

ktap_test_pass() {
	echo "ok $((++ktap_passed + ktap_failed)) $*"
}

ktap_test_fail() {
	echo "not ok $((ktap_passed + ++ktap_failed)) $*"
}

ktap_finished() {
	echo "# Totals: pass:$ktap_passed fail:$ktap_failed xfail:0 xpass:0 skip:0 error:0"
	[ "$ktap_passed" = "$ktap_planned" ] && [ "$ktap_failed" = 0 ]
	exit
}

# check NAME COMMAND...: one result. The command runs in a subshell that stops
# at its first failure, and its output becomes diagnostics.
check() {
	local name=$1 line status
	shift
	(
		set -eE
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
		trap end_jobs EXIT
		"$@"
	) 2>&1 | while IFS= read -r line || [ -n "$line" ]; do echo "# $line"; done
	status=${PIPESTATUS[0]}
	if [ "$status" = 0 ]; then
		ktap_test_pass "$name"
	else
		ktap_test_fail "$name"
	fi
}

# run_cases FUNCTION...: a whole test. Each case starts with the stand-in
# loaded, no device, the module not loaded and a mark in the log.
run_cases() {
	local name
	ktap_print_header
	ktap_set_plan $#
	for name; do
		check "$name" run_case "$name"
		unload_all
	done
	ktap_finished
}

run_case() {
	load_standin
	mark_log
	"$1"
	end_jobs
	unload_all
}

end_jobs() {
	local job
	for job in $(jobs -p); do
		kill "$job" 2>/dev/null || true
		wait "$job" 2>/dev/null || true
	done
}

# Assertions. Each ends the case if it does not hold.

fail() {
	echo "$*" >&2
	exit 1
}

# expect_eq WHAT ACTUAL EXPECTED
expect_eq() {
	[ "$2" = "$3" ] || fail "$1 is '$2', not '$3'"
}

# expect_between WHAT ACTUAL LEAST MOST
expect_between() {
	{ [ "$2" -ge "$3" ] && [ "$2" -le "$4" ]; } || fail "$1 is $2, not between $3 and $4"
}

# expect_failure PATTERN COMMAND...: the command fails, and its complaint matches
# the extended regular expression. A missing or killed command does not count.
expect_failure() {
	local pattern=$1 complaint status=0
	shift
	complaint=$(LC_ALL=C "$@" 2>&1 >/dev/null) || status=$?
	[ "$status" != 0 ] || fail "succeeded, but should not: $*"
	[ "$status" -lt 126 ] || fail "ended with status $status: $*: $complaint"
	[[ $complaint =~ $pattern ]] || fail "$* failed with '$complaint', not with '$pattern'"
}

# wait_for SECONDS COMMAND...: until the command succeeds.
wait_for() {
	local limit=$1 deadline=$((SECONDS + $1)) last=''
	shift
	until "$@"; do
		[ -z "$last" ] || fail "still false after $limit s: $*"
		# Guest time can leap, so the deadline is followed by one more try.
		[ "$SECONDS" -lt "$deadline" ] || last=1
		read -r -t 0.2 -u "$silence" || true
	done
}

# holds FILE TEXT
holds() {
	[ -e "$1" ] && [ "$(<"$1")" = "$2" ]
}

# put FILE TEXT
put() {
	echo "$2" >"$1"
}

# expect_attrs DEVICE PATH=VALUE...: files below the device's cm_pv directory.
expect_attrs() {
	local device=$1 pair value
	shift
	for pair; do
		read -r value <"/sys/class/infiniband/$device/cm_pv/${pair%%=*}"
		expect_eq "$device's ${pair%%=*}" "$value" "${pair#*=}"
	done
}

# The kernel's log. Each of these reads it from the latest mark_log on.

mark_log() {
	log_mark="selftest: ${0##*/} $BASHPID.$SRANDOM"
	echo "$log_mark" >/dev/kmsg
}

read_log() {
	dmesg --notime | awk -v mark="$log_mark" '
		$0 == mark { n = 0; next }
		{ lines[n++] = $0 }
		END { for (i = 0; i < n; i++) print lines[i] }'
}

# The module's own lines, without their prefix.
module_log() {
	read_log | sed -n '/ taint/d; s/^mlx4_cm_pv: //p'
}

# count_log TEXT: how many of the module's lines contain it.
count_log() {
	module_log | grep -cF -- "$1" || true
}

# expect_log LINE...: the module has logged just these lines. Sets a new mark.
expect_log() {
	local IFS=$'\n'
	expect_eq "the log" "$(module_log)" "$*"
	mark_log
}

# Modules.

# stage PROGRAM...: copies programs into memory. With idle time skipped, the
# clock would leap each time that one was read from the host.
stage() {
	local program
	require_programs "$@"
	mkdir -p "$STAGE"
	for program; do
		[ -e "$STAGE/$program" ] || cp "$(command -v "$program")" "$STAGE/"
	done
	[[ $PATH == "$STAGE":* ]] || PATH=$STAGE:/usr/sbin:/usr/bin:$PATH
}

# preload PROGRAM...: the same for the guest's own programs and their libraries.
# Touching a file moves it into the memory of the overlay that is the root.
preload() {
	local files
	mapfile -t files < <(type -P "$@")
	mapfile -t files < <(ldd "${files[@]}" | grep -o '/[^ :]*' | sort -u)
	mapfile -t -O ${#files[@]} files < <(realpath "${files[@]}")
	touch -ach "${files[@]}" /{bin,sbin,lib,lib64} /etc/{ld.so.cache,localtime,alternatives/awk}
}

# insert NAME [PARAMETER...]: insmod from MODULES, by way of memory likewise.
insert() {
	local file=$1.ko
	shift
	[ -n "${MODULES:-}" ] || fail "MODULES is not set; run this with 'make test'"
	if [ ! -e "$STAGE/$file" ]; then
		mkdir -p "$STAGE"
		cp "$MODULES/$file" "$STAGE/"
	fi
	insmod "$STAGE/$file" "$@"
}

load_standin() {
	[ -n "${MODULES:-}" ] || fail "MODULES is not set; run this with 'make test'"
	[ -d /sys/module/mlx4_ib ] || modprobe mlx4_ib
	[ -d /sys/module/mlx4_cm_standin ] || insert mlx4_cm_standin
}

# Since 7.3 the C code frees a handshake that has not ended after 60 s.
# The debug kernel has no BTF, but its modules have DWARF.
c_code_times_handshakes() {
	local types=/sys/kernel/btf/mlx4_ib
	modprobe mlx4_ib || return
	[ -e $types ] || types=$(modinfo -n mlx4_ib)
	grep -qa rtu_timeout "$types"
}

# load_module [PARAMETER...]
# shellcheck disable=SC2120
load_module() {
	insert mlx4_cm_pv "$@"
}

# hand_back and take_over: the module stays loaded.
hand_back() {
	put "$ENABLED" 0
}

take_over() {
	put "$ENABLED" 1
}

try_rmmod() {
	holds "/sys/module/$1/refcnt" 0 && rmmod "$1"
}

# A reader of a debugfs file holds the module for a moment while it opens it.
unload_module() {
	rmmod mlx4_cm_pv 2>/dev/null || wait_for 60 try_rmmod mlx4_cm_pv
}

# load_patch NAME and remove_patch NAME: one of the livepatches that stand for a vendor's.
load_patch() {
	insert "$1"
	wait_for 120 holds "/sys/kernel/livepatch/$1/transition" 0
}

remove_patch() {
	local patch=/sys/kernel/livepatch/$1
	! holds "$patch/enabled" 1 || put "$patch/enabled" 0
	wait_for 120 test ! -e "$patch"
	# Livepatch lets go of a module a moment after its directory.
	wait_for 60 try_rmmod "$1"
}

unload_all() {
	local patch
	[ -n "${MODULES:-}" ] || return 0
	[ ! -d /sys/module/mlx4_cm_standin ] || rmmod mlx4_cm_standin
	[ ! -d /sys/module/mlx4_cm_pv ] || unload_module
	for patch in mlx4_cm_{successor,cumulative,rival}; do
		[ ! -d "/sys/module/$patch" ] || remove_patch "$patch"
	done
}

# kmemleak reports an object once it is 5 s old and has been through two scans.
expect_no_leak() {
	local report
	sleep 5
	put "$KMEMLEAK" scan
	put "$KMEMLEAK" scan
	report=$(head -n 100 "$KMEMLEAK")
	put "$KMEMLEAK" clear
	[ -z "$report" ] || fail "$report"
}

# A test fails, whatever its cases said, if the kernel complained or leaked.
leave_kernel() {
	local status=$? trouble
	end_jobs
	log_mark=$first_log_mark
	trouble=$(
		exec 2>&1
		unload_all
		read_log | grep -E -m 1 -A 60 "$SPLAT"
		[ ! -e "$KMEMLEAK" ] || expect_no_leak
	) || true
	if [ -n "$trouble" ]; then
		ktap_print_msg "$trouble"
		status=1
	fi
	exit "$status"
}

if [ -n "${MODULES:-}" ]; then
	# The default limit on writes to /dev/kmsg would drop marks.
	put /proc/sys/kernel/printk_devkmsg on
	# Reading the boot's lines again and again is slow under emulation.
	dmesg --clear
	mark_log
	first_log_mark=$log_mark
	trap leave_kernel EXIT
fi
