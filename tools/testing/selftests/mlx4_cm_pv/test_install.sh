#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs from the packages, and from a clone, on throw-away overlays of clean
# Debian 13 and 12 hosts. Compiling is too slow under emulation, so apt, DKMS and
# 'make' run in a chroot, which has no /sys and loads nothing. installed_host.sh
# then boots on the result. The clone is of HEAD, without uncommitted changes.
#
# suite: long
# guest: none
# timeout: 3600

here=$(dirname "$0")
# shellcheck source=tools/testing/selftests/mlx4_cm_pv/lib.sh
. "$here/lib.sh"

if [ -z "${OVERLAY_OPTIONS:-}" ]; then
	! unshare --mount true 2>/dev/null || OVERLAY_OPTIONS=rw exec unshare --mount "$0"
	unshare --map-root-user true || fail "this test mounts overlays; run it as root"
	OVERLAY_OPTIONS=userxattr exec unshare --map-root-user --mount "$0"
fi

version=$(sed -n 's/^version = "\(.*\)"/\1/p' tools/Cargo.toml)
scratch=/project/build/install-test
debs=(/srv/mlx4-cm-pv_"$version"_amd64.deb /srv/mlx4-cm-pv-dkms_"$version"_all.deb)

# overlay NAME LOWER: sets 'root' to a fresh overlay.
overlay() {
	local layers=$scratch/$1
	root=$layers/root
	mkdir -p "$layers"/{upper,work,root} && mount -t overlay overlay "$root" \
		-o "$OVERLAY_OPTIONS,lowerdir=$2,upperdir=$layers/upper,workdir=$layers/work" || exit
}

# new_host KERNEL
new_host() {
	export KERNEL=$1
	release=$(<"/cache/linux-$KERNEL/release")
	overlay "$KERNEL" "/cache/linux-$KERNEL/clean-host"
	cp "${debs[@]/#\/srv/build}" "$root/srv/" || exit
}

# native COMMAND...: runs it in the overlay, and shows its output if it fails.
native() {
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'root=$1; shift
		for path in /dev /proc /tmp /etc/resolv.conf /etc/hosts /cache; do
			[ ! -e "$root$path" ] || mount --rbind $path "$root$path"
		done
		exec env -u KERNEL chroot "$root" "$@"' \
		- "$root" "$@" >"$scratch/output" 2>&1 || fail "$* failed: $(tail -n 30 "$scratch/output")"
}

apt_install() {
	native apt-get install -y --no-install-recommends "$@"
}

expect_output() {
	grep -qF -- "$1" "$scratch/output" || fail "'$1' is not in: $(tail -n 30 "$scratch/output")"
}

expect_module() {
	native modinfo -k "$release" -F version mlx4_cm_pv
	expect_eq "the module's version" "$(<"$scratch/output")" "$version"
}

expect_no_module() {
	expect_eq "the installed module" "$(find "$root/usr/lib/modules" -name 'mlx4_cm_pv.*')" ""
}

# As apt does when a kernel's headers or its image are installed. Only the hooks of DKMS
# and of this project run, since another would make an initramfs.
run_kernel_hooks() {
	# shellcheck disable=SC2016
	native sh -ec 'for hooks in header_postinst.d postinst.d; do
		run-parts --exit-on-error --regex "^(dkms|mlx4-cm-pv)$" --arg "$0" /etc/kernel/$hooks
	done' "$release"
}

# With all of Debian's modules, each depmod would take minutes in the guest.
prune_modules() {
	local modules=$root/usr/lib/modules/$release
	modprobe -d "$root" -S "$release" --show-depends -a mlx4_ib rdma_rxe rdma_ucm tun crc32_generic |
		sed -n 's|^insmod .*/kernel/\([^ ]*\).*|\1|p' | sort -u >"$scratch/wanted"
	mkdir "$modules/wanted"
	env -C "$modules/kernel" xargs cp --parents -t ../wanted <"$scratch/wanted"
	rm -r "$modules/kernel"
	mv "$modules"/{wanted,kernel}
	native depmod "$release"
}

# boot METHOD: a guest with the overlay's root and kernel.
boot() {
	expect_module
	# shellcheck disable=SC2016
	unshare --mount sh -ec 'mount --bind "$1" /cache/sysroot
		mount --bind "$1/boot/vmlinuz-$2" "/cache/linux-$KERNEL/vmlinuz"; shift 2; exec "$@"' - \
		"$root" "$release" scripts/vm --name "install-$1-$KERNEL" --timeout 1200 "${@:2}" \
		"$here/installed_host.sh" "$1"
}

# add_unit NAME: a service from standard input, which runs once at each boot.
add_unit() {
	{ cat && printf '%s\n' Type=oneshot '[Install]' WantedBy=multi-user.target; } >"$root/etc/systemd/system/$1.service"
	native systemctl enable "$1.service"
}

# A stand-in is the host's card, and libvirtd only notes what its guests would find.
boot_with_systemd() {
	sed -i 's/^#min_hold = .*/min_hold = 77/' "$root/etc/mlx4-cm-pv.toml"
	native systemctl enable mlx4-cm-pv.service
	cp "build/$KERNEL/mlx4_cm_standin.ko" build/cargo/release/standin "$root/srv/"
	add_unit card <<-'END'
		[Unit]
		Before=mlx4-cm-pv.service
		[Service]
		ExecStart=sh -ec 'modprobe mlx4_ib; insmod /srv/mlx4_cm_standin.ko; /srv/standin create 0'
	END
	add_unit libvirtd <<-'END'
		[Service]
		ExecStart=cat /sys/class/infiniband/mlx4_0/cm_pv/state /sys/module/mlx4_cm_pv/parameters/min_hold
		StandardOutput=file:/run/what-guests-find
	END
	add_unit job <<-'END'
		[Unit]
		After=libvirtd.service
		[Service]
		PassEnvironment=job
		ExecStart=/project/scripts/guest/init
	END
	boot packages --append 'first_process=/lib/systemd/systemd systemd.getty_auto=no systemd.default_timeout_start_sec=900'
}

the_packages_follow_policy() {
	local command=build/${debs[0]##*/} dkms=build/${debs[1]##*/}
	lintian --fail-on error,warning --allow-root build/deb/*.changes
	dpkg-deb -f "$command" Built-Using | grep -E '^glibc \(= .*, rustc \(= '
	dpkg-deb -x "$command" "$scratch/command"
	grep -q '^==== clap v' "$scratch/command/usr/share/doc/mlx4-cm-pv/crate-licences"
	expect_eq "the scripts that DKMS gets" \
		"$(dpkg-deb -c "$dkms" | grep -oP '/scripts/\K[^/]+' | sort -u | xargs)" "lib.sh make module packaging"
}

one_install_builds_the_module() {
	local start end
	test ! -e "$root/usr/bin/gcc"
	native apt-get update
	native apt-get install --simulate "${debs[@]}"
	expect_output "Inst linux-headers-amd64"

	apt_install "linux-headers-$release" "${debs[@]}"
	expect_module
	native modinfo -k "$release" -F signer mlx4_cm_pv
	expect_output "DKMS module signing key"
	test ! -L "$root/etc/systemd/system/timers.target.wants/mlx4-cm-pv-metrics.timer"
	test ! -L "$root/etc/systemd/system/multi-user.target.wants/mlx4-cm-pv.service"
	native systemctl enable mlx4-cm-pv-metrics.timer

	read -r start end < <(awk '/ (configure|status installed) mlx4-cm-pv-dkms:/ { printf "%sT%s ", $1, $2 }
		END { print "" }' "$root/var/log/dpkg.log")
	echo "DKMS took $(($(date -d "$end" +%s) - $(date -d "$start" +%s))) s for Linux $release"
	prune_modules
}

make_the_kernel_unfit() {
	sed -i '/^CONFIG_KPROBES=/d' "$root/usr/src/linux-headers-$release"/{.config,include/config/auto.conf}
}

# The module that is there must go too, since it was built for another kernel of that name.
an_unfit_kernel_is_skipped() {
	make_the_kernel_unfit
	run_kernel_hooks
	expect_output "(CONFIG_KPROBES)"
	expect_output "C code will serve"
	expect_eq "the errors" "$(grep -i error "$scratch/output" || true)" ''
	expect_no_module
	native dpkg-reconfigure mlx4-cm-pv-dkms
	expect_no_module
}

a_failed_build_is_skipped() {
	# shellcheck disable=SC2016
	echo '$(error broken on purpose)' >>"$root/usr/src/mlx4_cm_pv-$version/Kbuild"
	native dpkg-reconfigure mlx4-cm-pv-dkms
	run_kernel_hooks
	expect_output "C code will serve"
	grep -q "broken on purpose" "$root/var/lib/dkms/mlx4_cm_pv/$version/build/make.log"
	expect_no_module
}

a_replaced_kernel_gets_a_new_module() {
	local driver id=0123456789abcdef0123456789abcdef01234567
	run_kernel_hooks
	expect_eq "the builds for a kernel that is the same" "$(grep -c 'Building module' "$scratch/output" || true)" 0

	# The note is three words of header, its owner's name, and the id.
	driver=$(find "$root/usr/lib/modules/$release" -name mlx4_ib.ko)
	busybox xxd -r -p <<<"040000001400000003000000474e5500$id" >"$scratch/note"
	objcopy --update-section .note.gnu.build-id="$scratch/note" "$driver"
	run_kernel_hooks
	native modinfo -k "$release" -F mlx4_ib_build_id mlx4_cm_pv
	expect_output "$id"
}

the_last_release_is_upgraded() {
	native apt-get purge -y mlx4-cm-pv-dkms mlx4-cm-pv
	mkdir "$root/srv/last"
	cp build/release/build/*.deb "$root/srv/last/"
	native sh -c 'apt-get install -y --no-install-recommends /srv/last/*.deb'

	apt_install "${debs[@]}"
	expect_module
	native dkms status
	expect_eq "DKMS's status" "$(<"$scratch/output")" "mlx4_cm_pv/$version, $release, x86_64: installed"
	expect_eq "what the last release left" \
		"$(find "$root/usr/src" -maxdepth 1 -name 'mlx4*' -printf '%f')" "mlx4_cm_pv-$version"
}

clone() {
	native apt-get purge -y mlx4-cm-pv-dkms mlx4-cm-pv
	expect_no_module
	git -c safe.directory='*' clone -q --no-hardlinks /project "$root/root/clone"
}

dkms_builds_a_clone_for_a_new_kernel() {
	clone
	native dkms add /root/clone
	run_kernel_hooks
	expect_module
}

a_clone_does_not_stop_apt() {
	clone
	native dkms add /root/clone
	make_the_kernel_unfit
	run_kernel_hooks
	expect_no_module
}

make_builds_a_clone() {
	clone
	apt_install cargo
	native make -C /root/clone prepare RELEASE="$release"
	native make -C /root/clone -j"$(nproc)" RELEASE="$release"
	# The crates that are compiled already need not be again.
	mkdir "$root/project/build" && cp -a build/cargo "$root/project/build/"
	native make -C /root/clone command
}

destdir_is_honoured() {
	local file stage="/root/a stage"
	native make -C /root/clone install DESTDIR="$stage"
	for file in "lib/modules/$release/updates/mlx4_cm_pv.ko" etc/mlx4-cm-pv.toml usr/local/bin/mlx4-cm-pv \
		usr/local/share/{man/man8/mlx4-cm-pv.8,bash-completion/completions/mlx4-cm-pv}; do
		test -s "$root$stage/$file"
		test ! -e "$root/$file"
	done
	expect_eq "the files that run /usr/local's command" \
		"$(grep -rlE '="?/usr/local/bin/mlx4-cm-pv ' "$root$stage" | wc -l)" 3
	native make -C /root/clone uninstall DESTDIR="$stage"
	expect_eq "what uninstall left" "$(find "$root$stage" ! -type d)" ""
}

settings_are_kept() {
	local settings=$root/root/stage/etc/mlx4-cm-pv.toml
	native make -C /root/clone install DESTDIR=/root/stage
	echo "# mine" >>"$settings"
	native make -C /root/clone install DESTDIR=/root/stage
	native make -C /root/clone uninstall DESTDIR=/root/stage
	expect_eq "the settings' last line" "$(tail -n 1 "$settings")" "# mine"
}

install_and_boot_the_clone() {
	native make -C /root/clone install
	boot clone
}

# on_a_copy CASE: runs it on an overlay of the host in 'installed'.
on_a_copy() {
	overlay "$1-$KERNEL" "$installed"
	check "$1 on $KERNEL" "$1"
}

clean_up() {
	umount --quiet --lazy "$scratch"/*/root
	rm -rf --one-file-system "$scratch"
}

clean_up 2>/dev/null
trap clean_up EXIT
mkdir -p "$scratch"
ktap_print_header
ktap_set_plan 18
check the_packages_follow_policy the_packages_follow_policy

new_host 6.1
check debian_12_builds_the_module one_install_builds_the_module
check debian_12_comes_up_served boot_with_systemd
installed=$root
on_a_copy an_unfit_kernel_is_skipped
on_a_copy a_failed_build_is_skipped
on_a_copy a_replaced_kernel_gets_a_new_module
on_a_copy a_clone_does_not_stop_apt

new_host 6.12
check debian_13_builds_the_module one_install_builds_the_module
check debian_13_comes_up_served boot_with_systemd
installed=$root
on_a_copy an_unfit_kernel_is_skipped
on_a_copy a_failed_build_is_skipped
on_a_copy the_last_release_is_upgraded
on_a_copy dkms_builds_a_clone_for_a_new_kernel
on_a_copy a_clone_does_not_stop_apt
on_a_copy make_builds_a_clone
check destdir_is_honoured destdir_is_honoured
check settings_are_kept settings_are_kept
check the_clone_serves_a_connection install_and_boot_the_clone
ktap_finished
