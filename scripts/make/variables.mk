# SPDX-License-Identifier: GPL-2.0
# Refuses a variable on the command line that no goal would use, since the result
# would not be what was asked for. takes.TARGET lists what a target uses; a file
# that adds a target can add to it there.

in-sysroot := KERNEL MIRROR XDG_CACHE_HOME SYSROOT_BIND SSL_CERT_FILE
in-guest := RUST_BUILD MLX4_IB ACCEL
for-kbuild := KDIR RELEASE KBUILD_DIR RUSTC RUST_BUILD MLX4_IB_KO V
for-install := DESTDIR PREFIX BINDIR DATADIR DOCDIR ZSHDIR

takes.module += RUST_BUILD RUSTC MLX4_IB
takes.standin += MLX4_IB
takes.compare += FILE MLX4_IB RUST_BUILD
takes.fuzz += FUZZ_TARGETS FUZZ_SECONDS
takes.deb += DEBFULLNAME DEBEMAIL
takes.prepare += KDIR RELEASE RUSTC MLX4_IB_KO
takes.command += CARGO_TARGET_DIR CARGO_HOME

# take TARGETS,VARIABLES
take = $(foreach target,$(1),$(eval takes.$(target) += $(2)))
$(call take,modules modules_install install install-module,$(for-kbuild))
$(call take,install install-module install-command uninstall,$(for-install))
$(call take,install install-command,$(takes.command))
$(call take,scenario replay,FILE ON $(if $(filter-out core,$(ON)),RUST_BUILD MLX4_IB))
$(call take,demo shell,RIG $(if $(filter passthrough,$(RIG)),PCI,$(in-guest)) $(if $(filter card,$(RIG)),LINK))
$(call take,demo-card shell-card,$(in-guest) LINK)
$(call take,softroce demo-softroce shell-softroce,$(in-guest))
$(call take,passthrough demo-passthrough shell-passthrough,PCI)
$(call take,test test-long test-debug,T V JOBS RUST_BUILD ACCEL)
$(call take,bench bench-kernel,RUST_BUILD)

# The debug kernel is of one series, and the core runs on none.
without-kernel := test-debug $(if $(filter core,$(ON)),scenario replay)
$(call take,$(filter-out $(without-kernel),$(uses-sysroot)),KERNEL)
$(call take,$(uses-sysroot),$(filter-out KERNEL,$(in-sysroot)))

ignored := $(filter-out PATH $(foreach goal,$(goals),$(takes.$(goal))),$(given))
# Kbuild has many variables of its own, such as LLVM and CC, so only ours are refused there.
ifneq ($(filter modules modules_install install install-module,$(goals)),)
ours := $(in-sysroot) $(in-guest) PCI $(foreach list,$(filter takes.%,$(.VARIABLES)),$($(list)))
ignored := $(filter $(ours),$(ignored))
endif

# A make that another has started is given all of that one's variables.
ifeq ($(MAKELEVEL),0)
ifneq ($(ignored),)
$(error 'make $(goals)$(if $(filter scenario replay,$(goals)), ON=$(ON))' would ignore $(ignored); \
	it takes $(or $(sort $(filter-out $(filter-out KERNEL,$(in-sysroot)),\
	$(foreach goal,$(goals),$(takes.$(goal))))),no variable))
endif
endif
