# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Finding a kernel's files, given the directory that modules are built against.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C

# Ends a script for something that the kernel lacks, which no package would mend.
# DKMS passes over a kernel on this status.
refuse() {
	(die "$@") || exit 77
}

# release_of KDIR: as uname would print it. Debian's kernel.release can differ.
release_of() {
	sed -n 's/^#define UTS_RELEASE "\(.*\)"$/\1/p' "$1/include/generated/utsrelease.h"
}

# module_file KDIR NAME: the file that modprobe would load. A kernel that is not
# installed has it in the tree where it was built, even if another of the same
# release is installed.
module_file() {
	local release built installed file
	release=$(release_of "$1")
	built=$(find "$1/drivers" -name "$2.ko" -print -quit 2>/dev/null) || true
	installed=$(modinfo -k "$release" -n "$2" 2>/dev/null) || true
	if [ "$2" = mlx4_ib ] && [ -n "${MLX4_IB_KO:-}" ]; then
		file=$MLX4_IB_KO
	elif [ "$1" -ef "/lib/modules/$release/build" ]; then
		file=${installed:-$built}
	else
		file=${built:-$installed}
	fi
	[ -f "$file" ] && echo "$file"
}

# decompress FORMAT: a filter. FORMAT is a file's suffix, or what CONFIG_KERNEL_* says.
decompress() {
	case ${1,,} in
	xz | lzma) xz -dc --single-stream ;;
	zst | zstd) zstd -dcq ;;
	gz | gzip) gzip -dc ;;
	bzip2 | lz4) "${1,,}" -dc ;;
	lzo) lzop -dc ;;
	*) cat ;;
	esac
}

# has_section FILE NAME
has_section() {
	[[ $(readelf -SW "$1") == *" $2 "* ]]
}
