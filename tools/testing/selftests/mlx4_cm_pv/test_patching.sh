#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# MLX4_IB and 'make compare', on a driver whose layout and hold were changed.
#
# suite: long
# guest: none
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

work=$(mktemp -dp build)
trap 'rm -rf "$work"' EXIT

# The stock driver keeps an entry for 30 s after a DREQ, and the patched one for 90.
cat >"$work/holds.cm" <<'END'
scenario kept-for-a-minute
0 out req vf=1 local=A -> pass local=P
0 in rep local=X remote=P -> pass vf=1 remote=A
0 out rtu vf=1 local=A remote=X -> pass local=P
1 out dreq vf=1 local=A remote=X -> pass local=P
61 out dreq vf=1 local=A remote=X -> pass local=P

scenario gone-in-a-minute
0 out req vf=1 local=A -> pass local=P
0 in rep local=X remote=P -> pass vf=1 remote=A
0 out rtu vf=1 local=A remote=X -> pass local=P
1 out dreq vf=1 local=A remote=X -> pass local=P
61 out dreq vf=1 local=A remote=X -> drop

scenario connects
0 out req vf=1 local=A -> pass local=P
0 in rep local=X remote=P -> pass vf=1 remote=A

scenario needs-the-module
0 out req vf=1 local=A -> pass local=P
1 upgrade
END

a_source_folder_is_compared() {
	scripts/driver source "/cache/linux-$KERNEL" "$work/mlx4"
	sed -i 's/^\(#define CM_CLEANUP_CACHE_TIMEOUT\).*/\1 (90 * HZ)/; s/^struct id_map_entry {/&\n\tlong extra[3];/' \
		"$work/mlx4/cm.c"
	sed -i 's/^struct mlx4_ib_sriov {/&\n\tlong extra[5];/' "$work/mlx4/mlx4_ib.h"

	make compare MLX4_IB="$work/mlx4" FILE="$work/holds.cm" | tee "$work/said"
	expect_eq "what is fixed" "$(sed -n '/^Fixed:/{n;p}' "$work/said")" '  kept-for-a-minute'
	expect_eq "what is broken" "$(sed -n '/^Broken:/{n;p}' "$work/said")" '  gone-in-a-minute'
	expect_eq "what is not run" "$(sed -n '/^Not run:/{n;p}' "$work/said")" '  needs-the-module: the C code has no upgrade'
	expect_eq "the totals" "$(tail -n 1 "$work/said")" '1 fixed, 1 broken, 1 hold on both, 0 fail on both, 1 not run'
}

the_module_takes_over_from_a_given_module() {
	local scenario=established-before-attach
	xz -c "build/$KERNEL-patched/mlx4_ib.ko" >"$work/mlx4_ib.ko.xz"
	awk -v name="$scenario" '$1 == "scenario" { wanted = $2 == name } wanted' \
		tools/testing/scenarios/handover.cm >"$work/attach.cm"
	make scenario MLX4_IB="$work/mlx4_ib.ko.xz" FILE="$work/attach.cm" | tee "$work/said"
	grep -qx "ok 1 $scenario" "$work/said"
}

a_driver_that_cannot_be_described_never_runs() {
	objcopy --strip-debug -R .BTF "build/$KERNEL-patched/mlx4_ib.ko" "$work/bare.ko"
	expect_failure 'MLX4_IB has neither BTF nor DWARF' make scenario MLX4_IB="$work/bare.ko" FILE="$work/holds.cm"
	expect_failure 'is not built' env MLX4_IB="$work/bare.ko" scripts/vm true
	expect_failure 'lacks cm.c' make scenario MLX4_IB="$work" FILE="$work/holds.cm"
}

ktap_print_header
ktap_set_plan 3
for name in a_source_folder_is_compared the_module_takes_over_from_a_given_module \
	a_driver_that_cannot_be_described_never_runs; do
	check "$name" "$name"
done
ktap_finished
