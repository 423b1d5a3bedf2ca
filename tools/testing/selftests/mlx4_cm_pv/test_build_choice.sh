#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The suite runs on the build that it should: the native one wherever the kernel
# has its crates, unless RUST_BUILD says otherwise.
#
# suite: test
# guest: none

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

expected=compat
kdir=/cache/linux-$KERNEL/kdir
if [ -e "$kdir/rust/libkernel.rmeta" ] && grep -qxF "CONFIG_RUSTC_VERSION_TEXT=\"$(rustc --version)\"" "$kdir/.config"; then
	expected=native
fi

ktap_print_header
ktap_set_plan 1
check "the build is ${RUST_BUILD:-$expected}" \
	expect_eq "the build" "$(modinfo -F rust_build "build/$KERNEL/mlx4_cm_pv.ko")" "${RUST_BUILD:-$expected}"
ktap_finished
