#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The scenarios, those of the hand-over included, on Debian 13's own kernel. It
# has no Rust, so this is the compatible build.
#
# suite: test
# kernel: 6.12
# guest: --clock skip

exec "$(dirname "$0")/test_scenarios.sh"
