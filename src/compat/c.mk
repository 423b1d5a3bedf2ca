# SPDX-License-Identifier: GPL-2.0
# Fits C that is written for the newest kernel to the one at hand. The Kbuild that
# includes this sets top, c-objects and layouts.

# Kernels before 5.18 ask for C89.
ccflags-y += -std=gnu11 -Wno-declaration-after-statement
ccflags-y += -I$(obj) -idirafter $(top)/src/compat/include -include $(top)/src/compat/compat.h

# Every kernel declares this, so only its exports can tell.
ccflags-y += $(shell grep -qsw ftrace_free_filter $(objtree)/Module.symvers && echo -DHAVE_FTRACE_FREE_FILTER)

# Each probe's header defines HAVE_NAME if its part of probes.c compiles.
probes := $(shell sed -n 's/^.ifdef PROBE_//p' $(top)/src/compat/probes.c)
probe-headers := $(probes:%=probe_%.h)

quiet_cmd_probe = PROBE   $*
      cmd_probe = \
	if $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) -include $(srctree)/include/linux/compiler_types.h \
		$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DMODULE -DKBUILD_MODNAME='"probe"' -DPROBE_$* \
		-Wno-error -Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
		-fsyntax-only $< 2>$(@:.h=.log); \
	then echo '$(pound)define HAVE_$* 1'; fi >$@

$(addprefix $(obj)/,$(probe-headers)): $(obj)/probe_%.h: $(top)/src/compat/probes.c \
		$(objtree)/include/generated/autoconf.h FORCE
	$(call if_changed,probe)

$(obj)/probes.h: $(addprefix $(obj)/,$(probe-headers))
	$(Q)grep -q HAVE_ANYTHING $^ || { cat $(obj)/probe_ANYTHING.log >&2; exit 1; }
	$(Q)cat $^ >$@

# The module's file is in the command, and so is its checksum: a package can bring
# another driver with an older date.
describe = MLX4_IB_KO='$(MLX4_IB_KO)' $(top)/scripts/module/describe $(objtree) $(filter %/$*.layout,$(layouts))
layout-headers := $(patsubst %.layout,%_layout.h,$(notdir $(layouts)))

quiet_cmd_describe = LAYOUT  $(shell $(describe) --file)
      cmd_describe = : $(shell cksum "$$($(describe) --file)"); $(describe) >$@

$(addprefix $(obj)/,$(layout-headers)): $(obj)/%_layout.h: $(layouts) \
		$(addprefix $(top)/scripts/module/,describe layout.awk) FORCE
	$(call if_changed,describe)

generated-headers := probes.h $(layout-headers)
$(addprefix $(obj)/,$(c-objects)): $(addprefix $(obj)/,$(generated-headers))
targets += $(probe-headers) $(generated-headers)
clean-files += $(probe-headers:.h=.log)
