# SPDX-License-Identifier: GPL-2.0
# What the selftests of the audit and of monitoring need.

.PHONY: alert-tools monitoring-tools

test: alert-tools
test-long: monitoring-tools

alert-tools:
	@$(NEED) promtool

monitoring-tools:
	@$(NEED) jq prometheus prometheus-node-exporter
