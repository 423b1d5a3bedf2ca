// SPDX-License-Identifier: GPL-2.0
/* The same livepatch as rival.c, with a name that cannot be seen in it before it runs. */
#include <linux/kernel.h>

static const char *replaced_name(void)
{
	static char name[32];

	snprintf(name, sizeof(name), "mlx4_ib_%s_cm_handler", "multiplex");
	return name;
}
#define replaced_name replaced_name

#include "rival.c"
