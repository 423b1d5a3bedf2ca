#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# KERNEL=PATH, on the tree where the debug kernel was built from Debian's source.
#
# suite: long
# kernel: debug
# guest: none
# timeout: 1800

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

TREE=/cache/linux-debug/kdir

work=$(mktemp -dp build)
trap 'rm -rf "$work"' EXIT

what_a_tree_lacks_is_named() {
	expect_failure 'has no \.config' make -n demo KERNEL="$work"
	grep -vE '^CONFIG_(VIRTIO_FS|RDMA_RXE)=' "$TREE"/.config >"$work/.config"
	expect_failure 'lacks CONFIG_RDMA_RXE CONFIG_VIRTIO_FS;' make -n demo KERNEL="$work"
	cp "$TREE"/.config "$work/"
	expect_failure 'has no arch/x86/boot/bzImage' make -n demo KERNEL="$work"
}

a_scenario_runs_on_the_tree() {
	local scenario=established-before-attach
	awk -v name="$scenario" '$1 == "scenario" { wanted = $2 == name } wanted' \
		tools/testing/scenarios/handover.cm >"$work/attach.cm"
	make scenario KERNEL="$TREE" FILE="$work/attach.cm" | tee "$work/said"
	grep -qx "ok 1 $scenario" "$work/said"
}

the_guest_has_the_trees_kernel_and_no_9p() {
	# shellcheck disable=SC2016
	scripts/vm --kernel "$TREE" --clock skip --name on-a-tree sh -c \
		'echo $(uname -nr) $(grep -c 9p /proc/filesystems) $(ls /lib/modules)
		insmod $MODULES/mlx4_cm_pv.ko && rmmod mlx4_cm_pv' >"$work/said"
	release=$(<"$TREE"/include/config/kernel.release)
	expect_eq "the guest" "$(<"$work/said")" "on-a-tree $release 0 $release"
}

ktap_print_header
ktap_set_plan 3
for name in what_a_tree_lacks_is_named a_scenario_runs_on_the_tree the_guest_has_the_trees_kernel_and_no_9p; do
	check "$name" "$name"
done
ktap_finished
