# SPDX-License-Identifier: GPL-2.0
# Running one scenario file or capture.

ON ?= core

# For reading compressed captures.
BUILD_PACKAGES += pkgconf liblzma-dev libzstd-dev

.PHONY: scenario replay scenario-file

# The sysroot and the guests see only the checkout, so they get a copy of FILE.
SCENARIO_FILE = build/scenario/$$(basename -- "$$FILE")

scenario-file: sysroot
	@[ -f "$$FILE" ] || { echo "give FILE=PATH; '$$FILE' is not a file" >&2; exit 1; }
	@$(CARGO) build --quiet --release --locked -p scenario $(if $(filter module c,$(ON)),-p mlx4-cm-pv)
	@[ "$$FILE" -ef "$(SCENARIO_FILE)" ] || install -D -m 644 -- "$$FILE" "$(SCENARIO_FILE)"

scenario: ## Run the scenarios in FILE (ON=core, module or c)
replay: ## Replay the CM MADs of the capture FILE (ON=core, module or c)

scenario replay: scenario-file $(if $(filter module c,$(ON)),module standin)
ifeq ($(ON),core)
	@$(IN) build/cargo/release/scenario $(@:scenario=run) "$(SCENARIO_FILE)"
else ifneq ($(filter module c,$(ON)),)
	@scripts/vm --clock skip --name $@ scripts/guest/$@ $(ON) "$(SCENARIO_FILE)"
else
	@echo "ON is '$(ON)'; it must be core, module or c" >&2; exit 1
endif
