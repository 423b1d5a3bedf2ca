#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The build says which it is, follows the kernel's mitigations, and names what it
# refuses. Each kernel that lacks something is a mock made of links to 6.12.
#
# suite: test
# kernel: 6.12
# guest: none

# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$(dirname "$0")/lib.sh"

KDIR=/cache/linux-$KERNEL/kdir
RELEASE=$(<"/cache/linux-$KERNEL/release")
DRIVER=$(modinfo -k "$RELEASE" -n mlx4_ib)
MODULE=build/$KERNEL/mlx4_cm_pv.ko
LAYOUT=src/shim/mlx4_ib.layout
unset RUST_BUILD

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect_refusal STATUS TEXT COMMAND...
expect_refusal() {
	local said status=0
	said=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $said == *"$2"* ]] || fail "${*:3} gave $status and '$said', not $1 and '$2'"
}

# mock_program NAME SCRIPT: comes first on PATH for the rest of the case.
mock_program() {
	local folder
	folder=$(mktemp -dp "$work")
	printf '#!/bin/sh\n%s\n' "$2" >"$folder/$1"
	chmod +x "$folder/$1"
	PATH=$folder:$PATH
}

# install_update NAME: modinfo then sees a tree with that module under updates/ too.
install_update() {
	local base modules
	base=$(mktemp -dp "$work")
	modules=$base/lib/modules/$RELEASE
	mkdir -p "$modules"/{updates,kernel/drivers}
	cp "$DRIVER" "$(modinfo -k "$RELEASE" -n ib_core)" "$modules/kernel/drivers/"
	cp "$modules/kernel/drivers/$1".ko* "$modules/updates/"
	depmod -b "$base" "$RELEASE" 2>/dev/null
	mock_program modinfo "exec /usr/sbin/modinfo -b $base \"\$@\""
}

a_kernel_is_refused_for_what_it_lacks() {
	local option
	scripts/module/check "$KDIR"
	mkdir "$work/kdir"
	ln -s "$KDIR"/{include,Module.symvers} "$work/kdir/"
	for option in DYNAMIC_FTRACE_WITH_ARGS MODULE_UNLOAD KPROBES MLX4_INFINIBAND DEBUG_INFO_BTF_MODULES; do
		grep -v "^CONFIG_$option=" "$KDIR/.config" >"$work/kdir/.config"
		expect_refusal 77 "CONFIG_$option" scripts/module/check "$work/kdir"
	done
	grep -v ^CONFIG_LIVEPATCH= "$KDIR/.config" >"$work/kdir/.config"
	scripts/module/check "$work/kdir"
	expect_refusal 1 'has no kernel headers' scripts/module/check /nonexistent
}

a_vendors_rdma_core_is_refused() {
	install_update ib_core
	expect_refusal 77 "vendor's own RDMA core" scripts/module/check "$KDIR"
}

a_driver_under_updates_is_the_one_described() {
	install_update mlx4_ib
	scripts/module/check "$KDIR"
	[[ $(scripts/module/describe "$KDIR" "$LAYOUT" --file) == */updates/mlx4_ib.ko* ]]
}

a_driver_is_refused_for_what_it_lacks() {
	printf '%s\n' 'struct id_map_entry sl_cm_id colour size?' 'struct nothing x' 'function mlx4_ib_fly' \
		'function mlx4_ib_swim?' >"$work/mlx4_ib.layout"
	expect_refusal 77 'lacks the field colour of struct id_map_entry, struct nothing, the function mlx4_ib_fly' \
		scripts/module/describe "$KDIR" "$work/mlx4_ib.layout"

	xz -dc "$DRIVER" >"$work/bare.ko"
	objcopy -R .BTF "$work/bare.ko"
	expect_refusal 77 'neither BTF nor DWARF' env MLX4_IB_KO="$work/bare.ko" scripts/module/describe "$KDIR" "$LAYOUT"
	expect_refusal 1 'is not a build of mlx4_ib' env MLX4_IB_KO="$MODULE" scripts/module/describe "$KDIR" "$LAYOUT"
}

an_unfit_compiler_is_named() {
	mock_program old-rustc 'echo rustc 1.63.0'
	expect_refusal 1 'is 1.63.0; install rustc 1.85' env RUSTC=old-rustc scripts/module/check "$KDIR"
	expect_refusal 1 'install the rust-src' env RUST_LIB_SRC=/nonexistent scripts/module/check "$KDIR"
}

# Ubuntu 24.04's kernel has crates, from a rustc that is too old for this module.
a_versioned_compiler_is_found() {
	mkdir -p "$work/ubuntu/rust" "$work/sysroot/lib/rustlib/src/rust/library/core/src"
	touch "$work/ubuntu/rust/libkernel.rmeta" "$work/sysroot/lib/rustlib/src/rust/library/core/src/lib.rs"
	echo 'CONFIG_RUSTC_VERSION_TEXT="rustc 1.75.0"' >"$work/ubuntu/.config"
	mock_program rustc 'echo rustc 1.75.0'
	expect_refusal 1 'is 1.75.0; install rustc 1.85' env RUSTC=rustc scripts/module/find-rustc "$work/ubuntu"
	expect_eq "the compiler" "$(scripts/module/find-rustc "$work/ubuntu")" /usr/bin/rustc

	mock_program rustc-1.91 "[ \$1 = --version ] && echo rustc 1.91.1 || echo $work/sysroot"
	echo 'CONFIG_RUSTC_VERSION_TEXT="rustc 1.91.1"' >"$work/ubuntu/.config"
	expect_eq "the compiler" "$(scripts/module/find-rustc "$work/ubuntu")" rustc-1.91
}

a_symbol_that_is_not_exported_is_named() {
	mkdir "$work/exports"
	ln -s "$KDIR"/{include,.config} "$work/exports/"
	grep -vwE 'register_ftrace_function|kfree' "$KDIR/Module.symvers" >"$work/exports/Module.symvers"
	expect_refusal 77 'does not export register_ftrace_function' scripts/module/check "$work/exports"
	nm -uj "$MODULE" | scripts/module/check-exports "$KDIR"
	nm -uj "$MODULE" | expect_refusal 77 ' kfree' scripts/module/check-exports "$work/exports"
}

the_command_is_static_only_where_it_can_be() {
	[[ $(make -nB command) == *+crt-static* ]]
	mock_program cc 'echo libc.a'
	[[ $(make -nB command) == *glibc-static*'cargo rustc'* && $(make -nB command) != *+crt-static* ]]
}

a_kernel_without_rust_gets_the_compatible_build() {
	expect_eq "the build for $KERNEL" "$(modinfo -F rust_build "$MODULE")" compat
	expect_refusal 2 'RUST_BUILD is native, but this kernel has no Rust' \
		make KDIR="$KDIR" KBUILD_DIR="$work/forced" RUST_BUILD=native
	expect_refusal 2 'must be native or compat' make KDIR="$KDIR" KBUILD_DIR="$work/forced" RUST_BUILD=fast
}

the_rust_object_follows_the_mitigations() {
	objdump -dr --no-show-raw-insn "build/$KERNEL/kbuild/src/mlx4_cm_pv_main.o" >"$work/code"
	expect_eq "bare returns and indirect branches" "$(grep -cE ':\s+(ret|(notrack )?(call|jmp) +\*)' "$work/code" || true)" 0
	grep -q __x86_return_thunk "$work/code"
	grep -q __x86_indirect_thunk "$work/code"
	grep -q endbr64 "$work/code"
}

# A kernel stack has 16 KiB, and the kernel's own warning covers only C.
no_stack_frame_is_large() {
	local size largest=0
	for size in $(objdump -d "$MODULE" | sed -nE 's/.*\ssub +.(0x[0-9a-f]{1,7}),%rsp$/\1/p'); do
		largest=$((size > largest ? size : largest))
	done
	expect_between "the largest frame" "$largest" 1 3072
}

a_variable_that_would_be_ignored_is_an_error() {
	expect_refusal 2 'would ignore KDIR' make -n scenario ON=c KDIR=/nonexistent
	expect_refusal 2 'would ignore KERNEL' make -n scenario ON=core KERNEL=6.12
	expect_refusal 2 'would ignore KERNAL' make -n test KERNAL=6.1
	expect_refusal 2 'would ignore MLX4_IB' make -n MLX4_IB=.
	expect_refusal 2 'would ignore PCI' make -n demo PCI=0000:01:00.0
	expect_refusal 2 'give MLX4_IB=' make -n compare
	expect_refusal 2 'has no kernel headers' make LLVM=1 KDIR=/nonexistent
	[[ $(make -n scenario FILE=x MLX4_IB=.) == *'guest/scenario c '* ]]
}

help_lists_only_targets() {
	make help | sed '/^$/,$d' >"$work/help"
	grep -q '^  compare ' "$work/help"
	expect_eq "other lines" "$(grep -vE '^  [a-z-]+ +[A-Z]' "$work/help" || true)" ''
}

CASES=(
	a_kernel_is_refused_for_what_it_lacks
	a_vendors_rdma_core_is_refused
	a_driver_under_updates_is_the_one_described
	a_driver_is_refused_for_what_it_lacks
	an_unfit_compiler_is_named
	a_versioned_compiler_is_found
	a_symbol_that_is_not_exported_is_named
	the_command_is_static_only_where_it_can_be
	a_kernel_without_rust_gets_the_compatible_build
	the_rust_object_follows_the_mitigations
	no_stack_frame_is_large
	a_variable_that_would_be_ignored_is_an_error
	help_lists_only_targets
)
ktap_print_header
ktap_set_plan ${#CASES[@]}
for name in "${CASES[@]}"; do
	check "$name" "$name"
done
ktap_finished
