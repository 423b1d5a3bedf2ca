#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The compatible build serves and hands over on a kernel that has its default
# mitigations, on a CPU that needs them. Other guests boot with none, for speed.
#
# suite: test
# kernel: 6.12
# guest: --clock skip --append mitigations=auto --qemu -cpu --qemu EPYC,check=off

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/scenarios.sh
. "$(dirname "$0")/scenarios.sh"

# The kernel rewrites each return and indirect call of a module for these.
VULNERABILITIES=/sys/devices/system/cpu/vulnerabilities
grep -q '^Mitigation: Retpolines' $VULNERABILITIES/spectre_v2 || fail "$(<$VULNERABILITIES/spectre_v2)"
grep -q 'untrained return thunk' $VULNERABILITIES/retbleed || fail "$(<$VULNERABILITIES/retbleed)"

load_standin
load_module
expect_scenarios "$(failures_after_detach)" "$SCENARIOS/handover.cm"
