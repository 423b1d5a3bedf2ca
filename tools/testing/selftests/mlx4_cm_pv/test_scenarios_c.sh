#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With the module left out, compatible.cm holds and corrected.cm does not, which
# shows that the scenarios test what is loaded.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/scenarios.sh
. "$(dirname "$0")/scenarios.sh"

mapfile -t corrected < <(awk '$1 == "scenario" { print $2 }' "$SCENARIOS/corrected.cm" |
	grep -vxF -f <(printf '%s\n' "${CORRECTED_BUT_HOLD[@]}"))

load_standin
expect_scenarios "$SCENARIOS"/{compatible,corrected}.cm -- "${COMPATIBLE_BUT_FAIL[@]}" "${corrected[@]}"
