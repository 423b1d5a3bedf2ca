# SPDX-License-Identifier: GPL-2.0
# The compatible build. Link-time optimisation folds core, the stand-in crates and
# the module into one object, which then needs nothing of the kernel's Rust.

ifneq ($(CONFIG_CFI)$(CONFIG_CFI_CLANG),)
$(error Linux $(KERNELRELEASE) has CONFIG_CFI, which only the native build can follow, but $(why-compat))
endif

compat := $(top)/src/compat
crates := $(obj)/compat/crates
c-objects += compat/helpers.o

RUST_LIB_SRC ?= $(shell $(RUSTC) --print sysroot)/lib/rustlib/src/rust/library
core-edition := $(shell sed -n 's/^edition = "\(.*\)"/\1/p' $(RUST_LIB_SRC)/core/Cargo.toml)

# Options were renamed with a MITIGATION_ in 6.9.
mitigation = $(CONFIG_$(1))$(CONFIG_MITIGATION_$(1))
# Flags were renamed too: this gives the first if rustc lists it, and else the second.
rustc-options := $(shell RUSTC_BOOTSTRAP=1 $(RUSTC) -Chelp; RUSTC_BOOTSTRAP=1 $(RUSTC) -Zhelp)
rustc-knows = $(if $(filter $(1)=val,$(rustc-options)),$(2),$(3))

compat-flags := --target $(crates)/target.json --sysroot=/dev/null -Zunstable-options -L $(crates) \
	-Cpanic=abort -Copt-level=2 -Coverflow-checks=y -Ccodegen-units=1 -Crelocation-model=static \
	-Cforce-unwind-tables=n -Csymbol-mangling-version=v0 -Zfunction-sections=n -Zmerge-functions=disabled

# What arch/x86/Makefile asks of a compiler for each option.
ifneq ($(call mitigation,RETPOLINE),)
target-features += retpoline-external-thunk retpoline-indirect-branches retpoline-indirect-calls
compat-flags += $(call rustc-knows,indirect-branch-cs-prefix,-Zindirect-branch-cs-prefix,\
	-Zllvm-module-flag=indirect_branch_cs_prefix:u32:1:override)
endif
ifneq ($(call mitigation,RETHUNK),)
compat-flags += -Zfunction-return=thunk-extern
endif
ifneq ($(call mitigation,SLS),)
target-features += harden-sls-ijmp harden-sls-ret
endif
ifdef CONFIG_X86_KERNEL_IBT
compat-flags += -Zcf-protection=branch
endif
ifdef CONFIG_CALL_PADDING
compat-flags += -Zpatchable-function-entry=$(CONFIG_FUNCTION_PADDING_BYTES),$(CONFIG_FUNCTION_PADDING_BYTES)
endif
ifdef CONFIG_FRAME_POINTER
compat-flags += -Cforce-frame-pointers=y
endif
# IBT forbids jump tables, and an older objtool cannot follow rustc's.
compat-flags += $(call rustc-knows,jump-tables,-Cjump-tables=n,-Zno-jump-tables)

stand-in-rustc = RUSTC_BOOTSTRAP=1 $(if $(filter 1,$(KBUILD_CLIPPY)),clippy-driver,$(RUSTC)) --edition=2021 \
	-Dunsafe_op_in_unsafe_fn -Wclippy::undocumented_unsafe_blocks $(KRUSTFLAGS)
# Bitcode alone, since little of a library is left to generate code for.
library-flags = $(compat-flags) --crate-type rlib -Clinker-plugin-lto -o $@

# Another compiler changes this command, and all else depends on its result.
quiet_cmd_rust_target = TARGET  $@
      cmd_rust_target = : '$(rustc-text)'; mkdir -p $(@D); \
	$(top)/scripts/module/rust-target $(RUSTC) $(target-features) >$@
$(crates)/target.json: $(top)/scripts/module/rust-target FORCE
	$(call if_changed,rust_target)

quiet_cmd_rust_core = RUSTC   $@
      cmd_rust_core = RUSTC_BOOTSTRAP=1 $(RUSTC) --edition=$(core-edition) $(library-flags) --cap-lints allow \
	--cfg no_fp_fmt_parse --crate-name core $(RUST_LIB_SRC)/core/src/lib.rs
$(crates)/libcore.rlib: $(crates)/target.json FORCE
	+$(call if_changed,rust_core)

quiet_cmd_rust_macros = RUSTC   $@
      cmd_rust_macros = $(stand-in-rustc) --crate-type proc-macro --extern proc_macro -Clinker=$(HOSTCC) -o $@ $<
$(crates)/libmacros.so: $(compat)/macros.rs $(crates)/target.json FORCE
	+$(call if_changed,rust_macros)

# The kernel's values for the Rust side, by the trick that makes asm-offsets.h.
quiet_cmd_rust_constants = GEN     $@
      cmd_rust_constants = sed -nE 's/.*"->([A-Za-z_]+) \$$?([0-9]+) .*/pub const \1: u32 = \2;/p' $< >$@
$(obj)/compat/constants.s: $(obj)/probes.h
$(crates)/constants.rs: $(obj)/compat/constants.s $(crates)/target.json FORCE
	$(call if_changed,rust_constants)

quiet_cmd_rust_library = RUSTC   $@
      cmd_rust_library = CONSTANTS=$(abspath $(crates))/constants.rs $(stand-in-rustc) $(library-flags) \
	--crate-name $(patsubst lib%.rlib,%,$(@F)) $(addprefix --extern ,$(externs)) $<
$(crates)/libcompiler_builtins.rlib: $(compat)/compiler_builtins.rs $(crates)/libcore.rlib FORCE
	+$(call if_changed,rust_library)
$(crates)/libpin_init.rlib: private externs := macros
$(crates)/libpin_init.rlib: $(compat)/pin_init.rs $(crates)/libmacros.so $(crates)/libcompiler_builtins.rlib FORCE
	+$(call if_changed,rust_library)
$(crates)/libkernel.rlib: private externs := pin_init
$(crates)/libkernel.rlib: $(compat)/kernel/lib.rs $(wildcard $(compat)/kernel/*.rs $(compat)/kernel/*/*.rs) $(crates)/constants.rs \
		$(crates)/libpin_init.rlib FORCE
	+$(call if_changed,rust_library)

# Later compilers skip link-time optimisation unless the archive is asked for too.
# The list of sources is for modpost, which sums them up as srcversion.
quiet_cmd_rust_module = RUSTC   $@
      cmd_rust_module = $(stand-in-rustc) $(compat-flags) $(RUSTFLAGS_$(rust-object)) -Zcrate-attr=no_std \
	-Zcrate-attr='feature(used_with_arg)' --extern kernel --extern pin_init --crate-type staticlib -Clto=fat \
	--out-dir $(crates) --emit=link,obj=$@ $<; \
	echo $@: $(rust-sources:$(top)/src/%=$(obj)/%) >$(depfile) \
	$(if $(cmd_objtool),; $(filter-out ;,$(cmd_objtool)))
$(obj)/$(rust-object): $(rust-root) $(crates)/libkernel.rlib FORCE
	+$(call if_changed_dep,rust_module)

targets += compat/constants.s $(addprefix compat/crates/,target.json constants.rs libmacros.so \
	$(patsubst %,lib%.rlib,core compiler_builtins pin_init kernel))
