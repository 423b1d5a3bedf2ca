# SPDX-License-Identifier: GPL-2.0
# Sphinx's settings. 'make htmldocs' supplies the version.

project = "mlx4_cm_pv"
highlight_language = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1100px", "fixed_sidebar": True}
