// SPDX-License-Identifier: GPL-2.0
/* A livepatch of the multiplex handler that is not cumulative. It drops every MAD with -EDOM. */
#include <linux/livepatch.h>
#include <linux/module.h>

static int drop(void *ibdev, int port, int slave, void *mad)
{
	return -EDOM;
}

static struct klp_func funcs[] = {
	{ .old_name = "mlx4_ib_multiplex_cm_handler", .new_func = drop },
	{}
};
static struct klp_object objects[] = { { .name = "mlx4_ib", .funcs = funcs }, {} };
static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init rival_init(void)
{
	return klp_enable_patch(&patch);
}
module_init(rival_init);

static void __exit rival_exit(void)
{
}
module_exit(rival_exit);

MODULE_DESCRIPTION("A livepatch of mlx4_ib's multiplex handler for testing mlx4_cm_pv");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
