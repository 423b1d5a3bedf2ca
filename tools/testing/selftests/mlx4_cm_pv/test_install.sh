#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs from the packages, and from a clone, on throw-away overlays of the
# sysroot. Compiling is too slow under emulation, so apt, DKMS and 'make' run in
# a chroot, which has no /sys and loads nothing. installed_host.sh then boots on
# the result for the rest. The clone is of HEAD, without uncommitted changes.
#
# suite: long
# guest: none
# timeout: 3600

here=$(dirname "$0")
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$here/lib.sh"

if [ -z "${OVERLAY_OPTIONS:-}" ]; then
	! unshare --mount true 2>/dev/null || OVERLAY_OPTIONS=rw exec unshare --mount "$0"
	OVERLAY_OPTIONS=userxattr exec unshare --map-root-user --mount "$0"
fi

release=$(<"/cache/linux-${KERNEL:-7.3}/release")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)
scratch=/project/build/install-test
module=/lib/modules/$release/updates/dkms/mlx4_cm_pv.ko.xz

# new_host NAME: sets 'root' to a fresh overlay.
new_host() {
	local layers=$scratch/$1
	root=$layers/root
	mkdir -p "$layers"/{upper,work,root}
	mount -t overlay overlay "$root" \
		-o "$OVERLAY_OPTIONS,lowerdir=/cache/sysroot,upperdir=$layers/upper,workdir=$layers/work"

	# With all of Debian's modules, each depmod would take minutes in the guest.
	modprobe -S "$release" --show-depends -a mlx4_ib rdma_rxe rdma_ucm tun |
		awk '{ print $2 }' >"$layers/wanted"
	find "$root/lib/modules" -mindepth 1 -maxdepth 1 ! -name "$release" -exec rm -r {} +
	rm -r "$root/lib/modules/$release/kernel"
	sort -u "$layers/wanted" | sed -n 's|^/lib/|lib/|p' | env -C /usr xargs cp --parents -t "$root/usr"
}

# native COMMAND...: runs it in the overlay, and shows its output if it fails.
native() {
	mountpoint -q "$root" || fail "there is no overlay"
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'root=$1; shift
		for path in /dev /proc /tmp /etc/resolv.conf /etc/hosts; do
			[ ! -e "$root$path" ] || mount --rbind $path "$root$path"
		done
		mkdir -p "$root/root/.cargo"
		mount --bind /cache/cargo "$root/root/.cargo"
		exec env -u CARGO_HOME -u CARGO_TARGET_DIR -u KERNEL chroot "$root" "$@"' \
		- "$root" "$@" >"$scratch/output" 2>&1 || fail "$* failed: $(tail -n 30 "$scratch/output")"
}

expect_output() {
	grep -qF -- "$1" "$scratch/output" || fail "'$1' is not in: $(tail -n 30 "$scratch/output")"
}

# boot METHOD: a guest whose root is the overlay.
boot() {
	[ -e "$root$module" ] || [ -e "$root/root/clone/build/kbuild/mlx4_cm_pv.ko" ] || fail "nothing was built"
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'mount --bind "$1" /cache/sysroot; shift; exec "$@"' - "$root" \
		scripts/vm --name "install-$1" --timeout 1200 "$here/installed_host.sh" "$1"
}

run_kernel_hook() {
	native /etc/kernel/header_postinst.d/dkms "$release"
}

without_the_source_the_kernel_is_skipped() {
	mkdir "$root/root/debs"
	cp build/mlx4-cm-pv{,-dkms}_"$version"_*.deb "$root/root/debs/"
	native apt-get update
	native sh -c 'apt-get install -y /root/debs/*.deb'
	expect_output "first run: apt-get install linux-source-${release%.*}="
	run_kernel_hook
	expect_output "was skipped for module(s) mlx4_cm_pv"
	test ! -e "$root$module"
	sed -n 's/.*first run: apt-get install //p' "$scratch/output" >"$scratch/advice"
	expect_eq "the lines of advice" "$(wc -l <"$scratch/advice")" 1
}

a_failed_build_is_skipped() {
	local kbuild=$root/usr/src/mlx4_cm_pv-$version/Kbuild
	# shellcheck disable=SC2046
	native apt-get install -y $(<"$scratch/advice")
	cp "$kbuild" "$scratch/"
	# shellcheck disable=SC2016
	echo '$(error broken on purpose)' >>"$kbuild"
	run_kernel_hook
	cp "$scratch/Kbuild" "$kbuild"
	expect_output "was skipped for module(s) mlx4_cm_pv"
	grep -q "broken on purpose" "$root/var/lib/dkms/mlx4_cm_pv/$version/build/make.log"
}

a_kernel_upgrade_builds_the_module() {
	run_kernel_hook
	expect_eq "the module's version" "$(modinfo -F version "$root$module")" "$version"
	expect_eq "its signer" "$(modinfo -F signer "$root$module")" "DKMS module signing key"
}

a_clone_builds() {
	mkdir -p "$root/srv"
	git -c safe.directory='*' clone -q --bare /project "$root/srv/mlx4_cm_pv.git"
	native git clone file:///srv/mlx4_cm_pv.git /root/clone
	# The packages' cases have made this the long way.
	cp -a "$scratch/packages/root/var/cache/mlx4_cm_pv" "$root/var/cache/"
	native make -C /root/clone prepare RELEASE="$release"
	native make -C /root/clone RELEASE="$release"
	native make -C /root/clone command
}

destdir_is_honoured() {
	local file stage="/root/a stage"
	native make -C /root/clone install DESTDIR="$stage" PREFIX=/usr
	for file in "lib/modules/$release/updates/mlx4_cm_pv.ko" usr/bin/mlx4-cm-pv \
		usr/share/{man/man8/mlx4-cm-pv.8,bash-completion/completions/mlx4-cm-pv}; do
		test -s "$root$stage/$file"
		test ! -e "$root/$file"
	done
	native make -C /root/clone uninstall DESTDIR="$stage" PREFIX=/usr
	expect_eq "what uninstall left" "$(find "$root$stage" ! -type d)" ""
}

clean_up() {
	umount --quiet "$scratch"/*/root
	rm -rf --one-file-system "$scratch"
}

clean_up 2>/dev/null
trap clean_up EXIT
ktap_print_header
ktap_set_plan 7

set -e
new_host packages
set +e
check without_the_source_the_kernel_is_skipped without_the_source_the_kernel_is_skipped
check a_failed_build_is_skipped a_failed_build_is_skipped
check a_kernel_upgrade_builds_the_module a_kernel_upgrade_builds_the_module
check packages_serve_a_connection boot packages

set -e
new_host clone
set +e
check a_clone_builds a_clone_builds
check destdir_is_honoured destdir_is_honoured
check clone_serves_a_connection boot clone
ktap_finished
