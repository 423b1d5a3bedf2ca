// SPDX-License-Identifier: GPL-2.0
/* A cumulative livepatch, as vendors ship them: it replaces all the others. */
#include <linux/livepatch.h>
#include <linux/module.h>
#include <linux/seq_file.h>

static int show_version(struct seq_file *file, void *unused)
{
	seq_puts(file, KBUILD_MODNAME "\n");
	return 0;
}

/* While it is in force, /proc/version gives its name. */
static struct klp_func funcs[] = {
	{ .old_name = "version_proc_show", .new_func = show_version },
	{}
};
static struct klp_object objects[] = { { .funcs = funcs }, {} };

static struct klp_patch patch = {
	.mod = THIS_MODULE,
	.objs = objects,
	.replace = true,
};

static int __init cumulative_init(void)
{
	return klp_enable_patch(&patch);
}
module_init(cumulative_init);

static void __exit cumulative_exit(void)
{
}
module_exit(cumulative_exit);

MODULE_DESCRIPTION("A cumulative livepatch for testing mlx4_cm_pv");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
