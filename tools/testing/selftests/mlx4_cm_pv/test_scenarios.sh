#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every scenario holds with the module, on the kernel's own timers.
#
# suite: test debug
# guest: --clock skip

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/scenarios.sh
. "$(dirname "$0")/scenarios.sh"

stage mlx4-cm-pv
preload mlx4-cm-pv insmod rmmod modinfo modprobe
load_standin
load_module
expect_scenarios "$(failures_after_detach)" "$SCENARIOS"/*.cm
