# SPDX-License-Identifier: GPL-2.0
# Installing on this host.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/mlx4-cm-pv
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# systemd and udev look below no other prefix.
SYSTEM_DIR = $(if $(filter /usr /usr/local,$(PREFIX)),$(PREFIX)/lib,/etc)

COMMAND := build/command/mlx4-cm-pv
COMMAND_CRATE := tools/mlx4-cm-pv
COMMAND_SOURCES := $(shell find $(wildcard $(COMMAND_CRATE) tools/audit tools/capture tools/protocol src/protocol) -type f)
SETTINGS := $(COMMAND_CRATE)/mlx4-cm-pv.toml
MONITORING := $(COMMAND_CRATE)/monitoring
BUILT_MODULE = build/kbuild/mlx4_cm_pv.ko
DKMS_FILES := dkms.conf Makefile Kbuild src tools/Cargo.toml scripts/lib.sh scripts/module \
	scripts/make/module.mk scripts/packaging/dkms-build

INSTALLED_COMMAND = $(DESTDIR)$(BINDIR)/mlx4-cm-pv
INSTALLED_PAGE = $(DESTDIR)$(DATADIR)/man/man8/mlx4-cm-pv.8
INSTALLED_BASH = $(DESTDIR)$(DATADIR)/bash-completion/completions/mlx4-cm-pv
INSTALLED_FISH = $(DESTDIR)$(DATADIR)/fish/vendor_completions.d/mlx4-cm-pv.fish
INSTALLED_ZSH = $(DESTDIR)$(ZSHDIR)/_mlx4-cm-pv
INSTALLED_MONITORING = $(DESTDIR)$(DATADIR)/mlx4-cm-pv
INSTALLED_UNITS = $(DESTDIR)$(SYSTEM_DIR)/systemd/system/mlx4-cm-pv-metrics
INSTALLED_BOOT_UNIT = $(DESTDIR)$(SYSTEM_DIR)/systemd/system/mlx4-cm-pv.service
INSTALLED_HOOKS = $(foreach hooks,postinst.d header_postinst.d,"$(DESTDIR)/etc/kernel/$(hooks)/mlx4-cm-pv")
INSTALLED_RULE = $(DESTDIR)$(SYSTEM_DIR)/udev/rules.d/90-mlx4-cm-pv.rules
INSTALLED_SETTINGS = $(DESTDIR)/etc/mlx4-cm-pv.toml
INSTALL_STDIN := install -Dm 644 /dev/fd/0
RELOCATE = sed 's|/usr/bin/mlx4-cm-pv|$(BINDIR)/mlx4-cm-pv|'

.PHONY: prepare command sysroot-command install install-module install-command install-source uninstall

takes.prepare += SOURCE
takes.install-source += DESTDIR

prepare: ## Say what 'make' lacks for this host's kernel (or RELEASE=...)
	@$(if $(SOURCE),echo "SOURCE is not used: the kernel's headers are enough" >&2)
	@scripts/module/check $(KDIR)

command: $(COMMAND) ## Build mlx4-cm-pv with this host's cargo

# A static command runs on any host. RHEL and Fedora keep libc.a in a package of its own,
# and one that is built there serves that host as well without it.
STATIC_IF_POSSIBLE = $(if $(wildcard $(shell cc -print-file-name=libc.a)),-C target-feature=+crt-static,\
	$(info There is no static C library (glibc-static), so $(@F) will need this host's))

# Only the last step differs from an ordinary build, so the dependencies are shared with it.
$(COMMAND): export CARGO_TARGET_DIR ?= $(CURDIR)/build/command/cargo
$(COMMAND): tools/Cargo.toml tools/Cargo.lock $(COMMAND_SOURCES)
	@command -v cargo >/dev/null || { echo "mlx4-cm-pv needs cargo 1.85 or later on PATH" >&2; exit 1; }
	@cd tools && cargo rustc --release --locked -p mlx4-cm-pv --bin mlx4-cm-pv -- \
		$(STATIC_IF_POSSIBLE) -C strip=symbols
	@install -D "$$CARGO_TARGET_DIR/release/mlx4-cm-pv" $@

sysroot-command: sysroot
	@$(IN) make -s command

install: install-module install-command ## Install the module and the command (DESTDIR, PREFIX)

# A module that is there already is not built again, since that would lose its signature.
install-module: $(if $(wildcard $(BUILT_MODULE)),,modules)
	@set -e; vermagic=$$(PATH="$$PATH:/usr/sbin" modinfo -F vermagic $(BUILT_MODULE)); release=$${vermagic%% *}; \
	$(if $(filter RELEASE KDIR,$(given)),grep -qF "\"$$release\"" $(KDIR)/include/generated/utsrelease.h || \
		{ echo "$(BUILT_MODULE) is for $$release; run 'make' for $(KDIR) first" >&2; exit 1; };) \
	install -vDm 644 $(BUILT_MODULE) "$(DESTDIR)/lib/modules/$$release/updates/mlx4_cm_pv.ko"; \
	$(if $(DESTDIR),,depmod "$$release")

install-command: $(COMMAND)
	install -D $(COMMAND) "$(INSTALLED_COMMAND)"
	@$(COMMAND) manual | sed 's|@DOCDIR@|$(DOCDIR)|' | \
		$(INSTALL_STDIN) "$(INSTALLED_PAGE)"
	@$(COMMAND) completion bash | $(INSTALL_STDIN) "$(INSTALLED_BASH)"
	@$(COMMAND) completion fish | $(INSTALL_STDIN) "$(INSTALLED_FISH)"
	@$(COMMAND) completion zsh | $(INSTALL_STDIN) "$(INSTALLED_ZSH)"
	@install -Dm 644 -t "$(DESTDIR)$(DOCDIR)" Documentation/*.rst Documentation/*.svg
	@install -Dm 644 -t "$(DESTDIR)$(DOCDIR)/ABI/testing" Documentation/ABI/testing/*
	@install -Dm 644 -t "$(INSTALLED_MONITORING)" $(MONITORING)/*.yml $(MONITORING)/*.json
	@set -e; for unit in service timer; do \
		$(RELOCATE) $(MONITORING)/mlx4-cm-pv-metrics.$$unit | $(INSTALL_STDIN) "$(INSTALLED_UNITS).$$unit"; \
	done
	@$(RELOCATE) $(COMMAND_CRATE)/mlx4-cm-pv.service | $(INSTALL_STDIN) "$(INSTALLED_BOOT_UNIT)"
	@$(RELOCATE) $(COMMAND_CRATE)/90-mlx4-cm-pv.rules | $(INSTALL_STDIN) "$(INSTALLED_RULE)"
	@[ -e "$(INSTALLED_SETTINGS)" ] || install -Dm 644 $(SETTINGS) "$(INSTALLED_SETTINGS)"

# What DKMS builds from. Only Debian and its kin run the hooks.
install-source:
	@install -d "$(DESTDIR)/usr/src/mlx4_cm_pv-$(VERSION)"
	cp -r --parents -t "$(DESTDIR)/usr/src/mlx4_cm_pv-$(VERSION)" $(DKMS_FILES)
	@[ ! -e /etc/debian_version ] || for hook in $(INSTALLED_HOOKS); do \
		install -vD scripts/packaging/kernel-hook "$$hook" || exit; \
	done

uninstall: ## Unload the module, and remove what 'make install' installed
	@[ -n "$(DESTDIR)" ] || [ ! -x "$(INSTALLED_COMMAND)" ] || "$(INSTALLED_COMMAND)" unload
	@[ -n "$(DESTDIR)" ] || [ ! -d /run/systemd/system ] || [ ! -e "$(INSTALLED_UNITS).timer" ] || \
		systemctl stop mlx4-cm-pv-metrics.timer mlx4-cm-pv-metrics.service
	@[ -n "$(DESTDIR)" ] || sh debian/mlx4-cm-pv.prerm remove
	@set -e; for module in "$(DESTDIR)"/lib/modules/*/updates/mlx4_cm_pv.ko; do \
		[ -e "$$module" ] || continue; \
		rm -v "$$module"; \
		$(if $(DESTDIR),,depmod "$$(basename "$${module%/updates/*}")";) \
	done
	@rm -fv "$(INSTALLED_COMMAND)" "$(INSTALLED_PAGE)" "$(INSTALLED_BASH)" "$(INSTALLED_FISH)" "$(INSTALLED_ZSH)"
	@! cmp -s $(SETTINGS) "$(INSTALLED_SETTINGS)" || rm -v "$(INSTALLED_SETTINGS)"
	@rm -fv "$(INSTALLED_RULE)" "$(INSTALLED_UNITS)".service "$(INSTALLED_UNITS)".timer \
		"$(DESTDIR)/etc/systemd/system/timers.target.wants/mlx4-cm-pv-metrics.timer"
	@rm -fv $(INSTALLED_HOOKS) "$(INSTALLED_BOOT_UNIT)" \
		"$(DESTDIR)/etc/systemd/system/multi-user.target.wants/mlx4-cm-pv.service"
	@rm -rf "$(INSTALLED_MONITORING)"
	@for page in Documentation/*.rst Documentation/*.svg Documentation/ABI/testing/*; do rm -f "$(DESTDIR)$(DOCDIR)/$${page#*/}"; done
	@for directory in ABI/testing ABI ""; do rmdir "$(DESTDIR)$(DOCDIR)/$$directory" 2>/dev/null || true; done

# What the command's tests need.
.PHONY: command-tests manual-tests

test: command-tests
test-long: manual-tests

command-tests: sysroot-command
	@$(NEED) promtool

manual-tests: command-tests
	@$(NEED) linux-perf bpftrace
