# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the scenario tests share, and what they expect of each kernel's C code.

require_files tools/testing/scenarios
SCENARIOS=$(realpath --relative-base=. "$TOP/tools/testing/scenarios")

# Each row of these tables is a scenario that must fail, the start of the line
# on which it must, and the start of the cause. A failure elsewhere would show
# some other fault than the one that the scenario is about.

# The C code of every kernel.
any_c_code() {
	cat <<-'END'
		redirected-request-reuses-its-id             200 out dreq: it was dropped
		dreq-from-a-stranger                         200 out dreq: it was dropped
		echoed-reject-names-a-live-id                1 out rej: local is
		first-wire-id-does-not-catch-timeout-rejects 2 in rej: it went to function 1
		slow-timeouts-hold-the-entry-longer          1+67x3 out dreq: it was dropped
		sidr-request-goes-where-it-was-addressed     0 in sidr_req: it went to function
		two-peers-pick-the-same-id                   2 in rej: it went to function 1
		timeout-reject-during-an-mra-wait            45 in rej: it was dropped
		timeout-reject-on-roce                       1 in-roce rej: it was dropped
		class-port-info-passes-untouched             0 out classportinfo: it was dropped
		guest-cannot-send-a-neighbours-wire-id       1 out rej: it passed
		reset-frees-that-guest-alone                 2 out dreq: it passed
		rtu-without-a-reply-pins-nothing             130 out dreq: it passed
		stale-reject-lost-in-the-tunnel              3600 out dreq: it was dropped
		an-operators-quota-still-binds               200 out req: it passed
	END
}

# Since Linux 7.3 it frees an entry that has seen no RTU within 60 s, and frees
# one 30 s after the guest's REJ.
c_code_with_handshake_timer() {
	cat <<-'END'
		established-by-first-data-packet         3600 out dreq: it was dropped
		first-data-packet-with-no-retries        3600 out dreq: it was dropped
		reply-long-after-an-mra                  70 in rep: it was dropped
		wire-id-is-stable-over-all-resends       0+6.1x16 out req: local is
		replies-after-the-guest-gave-up          0+4.6x16 out req: local is
		stale-reject-lost-on-the-wire            3600 out dreq: it was dropped
		few-retries-and-data-in-place-of-the-rtu 2000 out dreq: it was dropped
	END
}

# In Linux 6.1 to 7.2 it leaks those entries, and translates none of the guest's
# REJs but a timeout REJ.
c_code_without_handshake_timer() {
	cat <<-'END'
		timeout-reject-sent                       40 out dreq: it passed
		unanswered-request-is-freed               130 out dreq: it passed
		unanswered-reply-is-freed                 200 out dreq: it passed
		sidr-requester                            130 in sidr_rep: it passed
		timeout-reject-crosses-the-reply          300 out dreq: it passed
		replies-after-the-guest-gave-up           400 out dreq: it passed
		reject-sent-after-own-rep-frees-the-entry 1 out rej: local is
		reject-of-a-rep-frees-the-entry           1 out rej: local is
		stalled-guest-with-one-retry              9 out rej: local is
		stale-reject-lost-on-the-wire             0 out rej: local is
	END
}

# What this kernel's C code fails in compatible.cm, corrected.cm and dead.cm.
failures_of_c_code() {
	any_c_code
	if c_code_times_handshakes; then
		c_code_with_handshake_timer
	else
		c_code_without_handshake_timer
	fi
}

# With no timer it leaks a handshake that it is handed, as it would its own.
failures_after_detach() {
	c_code_times_handshakes ||
		echo 'abandoned-handshake-is-not-pinned-by-detach 300 out dreq: it passed'
}

# expect_scenarios TABLE FILE...: a whole test, in which the scenarios of the
# table must fail as it says, and all others must hold.
expect_scenarios() {
	local report line name failure time way message notes='' found='' failures=''
	local -A must_fail

	while read -r name failure; do
		[ -z "$name" ] || must_fail[$name]=$failure
	done <<<"$1"

	report=$(scenario run --kernel --module "$MODULES/mlx4_cm_pv.ko" "${@:2}") ||
		[ $? = 1 ] || exit 1
	ktap_print_header
	while read -r line; do
		case $line in
		1..*) ktap_set_plan $((${line#1..} + 1)) ;;
		'# against '*) echo "$line" ;;
		# The command's closing list also has the scenarios that must fail.
		'# '[0-9]*' of '*[0-9]' failed') break ;;
		'# at '*) notes+=$'\n'${line#\# } found+=${line#* s: } ;;
		'# '*)
			notes=${line#\# }
			read -r time way message _ <<<"${line#*.cm:*: }"
			found="$time $way $message: "
			;;
		*' # SKIP '*) ktap_test_fail "not run: ${line##*SKIP }" ;;
		'ok '* | 'not ok '*)
			name=${line##* }
			judge_scenario "$name" "${must_fail[$name]:-}" "$found" "$notes"
			unset 'must_fail[$name]'
			notes='' found=''
			;;
		esac
	done <<<"$report"
	check "each row of the table names a scenario" expect_eq "what is left" "${!must_fail[*]}" ''
	[ -z "$failures" ] || ktap_print_msg "these failed:$failures"
	ktap_finished
}

# judge_scenario NAME EXPECTED-FAILURE FAILURE NOTES; a failure is empty for none.
# A wrong result is also added to the caller's failures, which end its output.
judge_scenario() {
	local cause="${4:-it holds}${2:+$'\n'but it must fail at $2}"

	if [ -z "$2$3" ]; then
		ktap_test_pass "$1"
	elif [[ $2 && $3 == "$2"* ]]; then
		ktap_test_pass "$1 fails on the C code at $2"
	else
		ktap_print_msg "$cause"
		ktap_test_fail "$1"
		failures+=$'\n'"$1:"$'\n  '${cause//$'\n'/$'\n  '}
	fi
}
