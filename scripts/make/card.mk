# SPDX-License-Identifier: GPL-2.0
# The demo and the prompts on the ConnectX-3 model.

.PHONY: card demo-card shell-card

card: sysroot ## Build the ConnectX-3 model alone, as build/cargo/release/connectx3
	@$(CARGO) build --release --locked -p connectx3 -p cm-probe -p mlx4-cm-pv

demo-card: module card
	@$(IN) tools/rigs/card/demo

shell-card: module card
	@$(NEED) tmux socat </dev/null
	@$(IN) tools/rigs/card/shell

.PHONY: card-clients tunnel-meter
test-long: tshark card-clients tunnel-meter

tunnel-meter: driver
	@$(call test_modules,tools/rigs/card/tunnel_meter,tunnel_meter)

card-clients:
	@$(NEED) nfs-kernel-server open-iscsi perftest
