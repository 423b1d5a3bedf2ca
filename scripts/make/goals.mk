# SPDX-License-Identifier: GPL-2.0
# What the other files need to know of this run, before they are read.

goals := $(or $(MAKECMDGOALS),$(.DEFAULT_GOAL))
given := $(sort $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name))))

# These work on the machine itself, so they must not make a sysroot.
host-goals := $(filter-out install-tests,$(filter modules modules_install clean help prepare command \
	install install-% uninstall uninstall-% build/%,$(goals)))
uses-sysroot := $(filter-out $(host-goals),$(goals))

# Whoever names a driver or a kernel wants scenarios to run there.
ON ?= $(if $(MLX4_IB),c,$(if $(filter KERNEL RUST_BUILD,$(given)),module,core))
