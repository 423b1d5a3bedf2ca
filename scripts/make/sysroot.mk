# SPDX-License-Identifier: GPL-2.0
# The sysroot, the kernel in it, and the tools built with it.

ifdef uses-sysroot
ifeq ($(KERNEL),)
override KERNEL := $(shell XDG_CACHE_HOME='$(XDG_CACHE_HOME)' MIRROR='$(MIRROR)' scripts/kernel-default)
$(if $(KERNEL),,$(error cannot tell which kernel is the newest))
else ifneq ($(findstring /,$(KERNEL))$(filter . .. ~,$(KERNEL)),)
# From here on, a tree goes by its name in the cache.
override KERNEL := $(shell XDG_CACHE_HOME='$(XDG_CACHE_HOME)' scripts/kernel-tree name \
	'$(subst ','\'',$(patsubst ~%,$(HOME)%,$(KERNEL)))')
$(if $(KERNEL),,$(error that tree cannot be used))
endif
export KERNEL
endif

IN := scripts/sysroot run
NEED := scripts/sysroot need
CARGO := $(IN) env -C tools cargo

# Paths as seen inside the sysroot and the guests.
is-tree := $(filter tree-%,$(KERNEL))
LINUX := /cache/linux-$(KERNEL)
OUT := build/$(KERNEL)$(if $(MLX4_IB),-patched)

BUILD_PACKAGES := make gcc gcc-14 libc6-dev bc bison flex pahole python3 xz-utils zstd kmod libssl-dev \
	libelf-dev libdw-dev rustc rust-src rustfmt bindgen cargo
GUEST_PACKAGES := qemu-system-x86 virtiofsd busybox-static cpio iproute2 iputils-ping mount \
	pciutils procps ibverbs-providers ibverbs-utils rdmacm-utils

.PHONY: sysroot kernel tools

sysroot:
	@$(NEED) $(BUILD_PACKAGES) $(GUEST_PACKAGES)

kernel: sysroot
ifdef is-tree
	@scripts/kernel-tree prepare $(KERNEL)
else
	@$(if $(filter debug,$(KERNEL)),scripts/kernel-debug,scripts/kernel-stock $(KERNEL))
endif
	@$(IN) scripts/guest/initramfs $(LINUX)

# Builds every program of tools/ into build/cargo/release, which guests have on their PATH.
tools: sysroot
	@$(CARGO) build --release --locked --workspace
