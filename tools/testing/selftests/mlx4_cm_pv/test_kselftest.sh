#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The selftests install and run in kselftest's way, from the checkout and from a
# kernel tree. That tree is kselftest's own files and a copy of this folder.
#
# suite: long
# guest: none
# timeout: 3600

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

HERE=tools/testing/selftests/mlx4_cm_pv
SOURCE=/cache/linux-$(scripts/kernel-default)/source

work=$(mktemp -dp "$PWD/build")
trap 'rm -rf "$work"' EXIT
selftests=$work/linux/tools/testing/selftests

# expect_results FILE COUNT SUFFIX: kselftest's report has so many tests, each ok.
expect_results() {
	expect_eq "the tests that gave 'ok$3'" "$(grep -cE "^ok [0-9]+ selftests: mlx4_cm_pv: \S+$3\$" "$1")" "$2"
	expect_eq "the tests that ran" "$(grep -cE '^(not )?ok ' "$1")" "$2"
}

installed_tests() {
	wc -l <"$work/from-checkout/kselftest-list.txt"
}

# run_installed FOLDER [OPTION...]: in a guest where the checkout and the cache are hidden.
run_installed() {
	# shellcheck disable=SC2016
	scripts/vm --clock skip --timeout 3000 --name kselftest sh -ec 'cp -r "$1" /root/kselftest; shift; cd /
		mount -t tmpfs none /project; mount -t tmpfs none /cache
		env -i PATH=/usr/sbin:/usr/bin /root/kselftest/run_kselftest.sh "$@" || true
		umount /project /cache' - "$@" | tee "$work/report"
}

the_checkout_installs_them() {
	make -s -C "$HERE" install INSTALL_PATH="$work/from-checkout"
	grep -qx mlx4_cm_pv:test_scenarios.sh "$work/from-checkout/kselftest-list.txt"
	grep -qx mlx4_cm_pv:test_command.sh "$work/from-checkout/kselftest-list.txt"
	expect_eq "the programs that need libraries" \
		"$(readelf -d "$work"/from-checkout/mlx4_cm_pv/support/build/cargo/release/* | grep NEEDED || true)" ''
}

they_skip_without_a_module() {
	local status=0
	"$HERE"/test_quota.sh || status=$?
	expect_eq "the status" "$status" 4
	make -s -C "$HERE" run_tests >"$work/report"
	expect_results "$work/report" "$(installed_tests)" ' # SKIP'
}

a_kernel_tree_without_the_checkout_skips_them() {
	mkdir -p "$selftests" "$work/linux/scripts" "$work/linux/tools/scripts"
	cp -r "$SOURCE"/tools/testing/selftests/{Makefile,lib.mk,run_kselftest.sh,kselftest} "$HERE" "$selftests/"
	cp "$SOURCE/scripts/subarch.include" "$work/linux/scripts/"
	make -s -C "$selftests/mlx4_cm_pv" run_tests >"$work/report" 2>"$work/errors"
	grep 'give CHECKOUT=PATH' "$work/errors"
	expect_results "$work/report" "$(installed_tests)" ' # SKIP'
}

a_kernel_tree_installs_the_same() {
	make -s -C "$selftests" TARGETS=mlx4_cm_pv install INSTALL_PATH="$work/from-tree" CHECKOUT="$PWD"
	diff -r "$work"/from-{checkout,tree}/mlx4_cm_pv
	diff "$work"/from-{checkout,tree}/kselftest-list.txt
}

they_pass_in_a_guest_without_the_checkout() {
	run_installed "$work/from-checkout"
	expect_results "$work/report" "$(installed_tests)" ''
}

CASES=(
	the_checkout_installs_them
	they_skip_without_a_module
	a_kernel_tree_without_the_checkout_skips_them
	a_kernel_tree_installs_the_same
	they_pass_in_a_guest_without_the_checkout
)
ktap_print_header
ktap_set_plan ${#CASES[@]}
for name in "${CASES[@]}"; do
	check "$name" "$name"
done
ktap_finished
