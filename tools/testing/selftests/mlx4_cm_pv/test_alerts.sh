#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The alert rules that the package ships, on made-up series.
#
# suite: test
# guest: none

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(dirname "$0")/../../../mlx4-cm-pv/monitoring" || exit

each_has_a_case_and_a_row() {
	local alert
	while read -r alert; do
		grep -q -- "- alertname: $alert\$" alerts.test.yml || fail "$alert has no case"
		grep -qrF "$alert" ../../../Documentation || fail "$alert is not in the manual"
	done < <(sed -n 's/.*- alert: //p' alerts.yml)
}

ktap_print_header
ktap_set_plan 3
check "the rules are valid" promtool check rules alerts.yml
check "their cases hold" promtool test rules alerts.test.yml
check "each has a case, and is in the manual" each_has_a_case_and_a_row
ktap_finished
