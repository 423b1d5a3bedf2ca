# SPDX-License-Identifier: GPL-2.0
# Chooses how the Rust of the module is built.
#
#   native   on the kernel's own crates, by Kbuild's own rule
#   compat   on the stand-ins in this folder, and a core compiled from rust-src
#
# RUST_BUILD forces either. The Kbuild that includes this sets top and rust-object.

RUSTC ?= rustc

ifneq ($(filter-out native compat,$(RUST_BUILD)),)
$(error RUST_BUILD is '$(RUST_BUILD)'; it must be native or compat)
endif

rust-root := $(top)/src/$(rust-object:.o=.rs)
rust-sources := $(sort $(shell find $(top)/src -name '*.rs' ! -path '$(top)/src/compat/*'))
rustc-text := $(shell $(RUSTC) --version 2>/dev/null)

# make brings an included file up to date and starts again, which lets the choice
# use Kbuild's own command. Cleaning reads this file too, and needs no choice.
ifneq ($(filter %/Makefile.build,$(MAKEFILE_LIST)),)
-include $(obj)/rust-build.mk
endif

# The kernel's crates are new enough if the module compiles against them.
quiet_cmd_choose = PROBE   the kernel crate
      cmd_choose = : $(KERNELRELEASE) $(subst $(space),_,$(RUSTC) $(shell echo '$(rustc-text)' | cksum)); \
	if [ '$(RUST_BUILD)' = compat ]; then why='RUST_BUILD asks for them'; \
	elif [ '$(CONFIG_RUST)' != y ]; then why='this kernel has no Rust'; \
	elif [ ! -e $(objtree)/rust/libkernel.rmeta ]; then why='these headers have no Rust metadata'; \
	elif [ '$(rustc-text)' != '$(subst ",,$(CONFIG_RUSTC_VERSION_TEXT))' ]; then \
		why='another rustc built this kernel'; \
	elif [ '$(RUST_BUILD)' != native ] && \
		! $(rust_common_cmd) --cap-lints allow --emit=metadata=$(@:.mk=.rmeta) $(rust-root) 2>$(@:.mk=.log); then \
		why='the module does not compile with the kernel crate; see $(abspath $(@:.mk=.log))'; \
	else why=; fi; \
	printf 'rust-build := %s\nwhy-compat := %s\n' "$$([ -n "$$why" ] && echo compat || echo native)" "$$why" >$@

# A fault in the source looks like an old crate, so that verdict lasts only until an edit.
ifndef MAKE_RESTARTS
$(obj)/rust-build.mk: $(wildcard $(objtree)/rust/libkernel.rmeta) \
		$(if $(findstring compile,$(why-compat)),$(rust-sources)) FORCE
	$(call if_changed,choose)
endif

targets += rust-build.mk
clean-files += rust-build.log rust-build.rmeta compat/crates
CFLAGS_compat/modinfo.o := -DCM_PV_RUST_BUILD='"$(rust-build)"'

.PHONY: report-rust-build
$(obj)/$(rust-object): | report-rust-build
report-rust-build:
ifeq ($(rust-build),native)
	@echo "  RUST    native build, on the kernel's own crates"
else ifeq ($(RUST_BUILD),native)
	@echo "RUST_BUILD is native, but $(why-compat)" >&2; exit 1
else ifeq ($(rust-build),compat)
	@echo "  RUST    compatible build, on stand-in crates and $(wordlist 1,2,$(rustc-text)): $(why-compat)"
else
	@echo "cannot write $(obj)/rust-build.mk" >&2; exit 1
endif

ifeq ($(rust-build),compat)
include $(top)/src/compat/crates.mk
endif
