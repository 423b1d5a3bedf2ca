# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the scenario tests share, and what they expect of each kernel's C code.

SCENARIOS=$(realpath --relative-base=. "$(dirname "$0")/../../scenarios")

COMPATIBLE_BUT_FAIL=() CORRECTED_BUT_HOLD=() FAIL_AFTER_DETACH=()

# The files describe 7.3's C code. That of 7.2 has no timer for a handshake.
if ! c_code_times_handshakes; then
	COMPATIBLE_BUT_FAIL=(
		# It translates no outbound REJ but a timeout REJ.
		reject-sent-after-own-rep-frees-the-entry
		reject-of-a-rep-frees-the-entry
		stalled-guest-with-one-retry
		# It leaks these entries.
		timeout-reject-sent
		unanswered-request-is-freed
		unanswered-reply-is-freed
		sidr-requester
		timeout-reject-crosses-the-reply
	)
	# In 7.3 it is that timer that breaks these.
	CORRECTED_BUT_HOLD=(
		established-by-first-data-packet
		reply-long-after-an-mra
		wire-id-is-stable-over-all-resends
		first-data-packet-with-no-retries
	)
	# It leaks a handshake that it is handed, as it would one of its own.
	FAIL_AFTER_DETACH=(abandoned-handshake-is-not-pinned-by-detach)
fi

# expect_scenarios FILE... -- NAME...: a whole test, in which just the named
# scenarios must fail.
expect_scenarios() {
	local files=() report line result notes=''
	local -A must_fail

	while [ "$1" != -- ]; do
		files+=("$1")
		shift
	done
	for line in "${@:2}"; do
		must_fail[$line]=1
	done

	report=$(scenario run --kernel --module "$MODULES/mlx4_cm_pv.ko" "${files[@]}") ||
		[ $? = 1 ] || exit 1
	ktap_print_header
	while read -r line; do
		case $line in
		1..*) ktap_set_plan "${line#1..}" ;;
		'# against '*) echo "$line" ;;
		'# '*) notes+=${line#\# }$'\n' ;;
		'ok '* | 'not ok '*)
			result=${line%% *} line=${line##* }
			case $result,${must_fail[$line]:-} in
			ok,) ktap_test_pass "$line" ;;
			not,1) ktap_test_pass "$line fails on the C code" ;;
			ok,1) ktap_test_fail "$line holds, but must fail on the C code" ;;
			not,) ktap_print_msg "${notes%$'\n'}" && ktap_test_fail "$line" ;;
			esac
			notes=''
			;;
		esac
	done <<<"$report"
	ktap_finished
}
