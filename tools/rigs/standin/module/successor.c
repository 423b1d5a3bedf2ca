// SPDX-License-Identifier: GPL-2.0
/* The same livepatch under another name, which replaces it. */
#include "cumulative.c"
