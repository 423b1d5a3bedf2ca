#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With the module left out, just the scenarios that scenarios.sh lists fail, each
# on its line. That shows that the scenarios test what is loaded.
#
# suite: test
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/scenarios.sh
. "$(dirname "$0")/scenarios.sh"

load_standin
expect_scenarios "$(failures_of_c_code)" "$SCENARIOS"/{compatible,corrected,dead}.cm
