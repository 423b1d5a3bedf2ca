# SPDX-License-Identifier: GPL-2.0
# The Debian packages, and what the test of installing needs.

.PHONY: deb install-tests

deb: sysroot ## Build the DKMS package and the command's, into build/
	@$(NEED) debhelper jq build-essential
	@$(IN) scripts/packaging/build-debs $(VERSION)

test-long: $(if $(filter install test_install.sh,$(or $(T),install)),install-tests)

install-tests: deb build/release/Makefile
	@$(MAKE) --no-print-directory -C build/release deb
	@$(NEED) git lintian
	@set -e; for host in 'bookworm 6.1' 'trixie 6.12'; do \
		$(MAKE) --no-print-directory KERNEL=$${host#* } standin; \
		scripts/packaging/clean-host $$host; \
	done
