# SPDX-License-Identifier: GPL-2.0
# The manual.

.PHONY: htmldocs

htmldocs: ## Build the manual into build/html
	@$(NEED) python3-sphinx
	@$(IN) sphinx-build --quiet --fresh-env --fail-on-warning --nitpicky \
		--define version=$(VERSION) --define release=$(VERSION) \
		--doctree-dir build/doctrees Documentation build/html
	@echo "  HTML    build/html/index.html"
