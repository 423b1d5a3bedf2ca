#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The audit finds the faults of Debian 12's C code on the ConnectX-3 model.
#
# suite: long
# guest: none
# kernel: 6.1
# timeout: 3000

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/audit_lib.sh
. "$(dirname "$0")/audit_lib.sh"

audit_the_card
