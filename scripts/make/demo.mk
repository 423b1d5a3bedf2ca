# SPDX-License-Identifier: GPL-2.0
# The demo and the guest prompt. Each rig has targets demo-RIG and shell-RIG.

RIG ?= card
RIGS := softroce card passthrough

.PHONY: demo shell unknown-rig softroce demo-softroce shell-softroce
.PHONY: passthrough demo-passthrough shell-passthrough comm-est tshark

# An unknown rig leaves only the check, and so nothing is built first.
for_rig = $(if $(and $(filter 1,$(words $(RIG))),$(filter $(RIGS),$(RIG))),$(1)-$(RIG),unknown-rig)

demo: $(call for_rig,demo) ## Connect real RDMA clients through the module (RIG=card|softroce|passthrough)
shell: $(call for_rig,shell) ## Get a guest's prompt on that rig

unknown-rig:
	$(error RIG is '$(RIG)'; it must be one of: $(RIGS))

softroce: module standin
	@$(CARGO) build --release --locked -p switch -p standin

demo-softroce: softroce
	@scripts/vm --name demo --clock skip bash tools/rigs/softroce/demo.sh build/demo.pcap

shell-softroce: softroce
	@scripts/vm --name shell --timeout 0 --append 'PROMPT_COMMAND=". tools/rigs/softroce/shell.sh"'

# Comes first, so that a host that cannot do it is told before a long build.
passthrough:
	@scripts/passthrough check "$$PCI"

demo-passthrough shell-passthrough: %-passthrough: passthrough kernel
	@scripts/passthrough $* "$$PCI"

# What the rigs' selftests need.
test: tshark
test-long: comm-est

tshark:
	@$(NEED) tshark

comm-est: driver
	@$(call test_modules,tools/rigs/softroce/comm_est,comm_est)
