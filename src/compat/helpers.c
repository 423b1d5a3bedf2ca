// SPDX-License-Identifier: GPL-2.0
/* For the stand-in kernel crate: what is a macro or an inline function in some kernel. */

#include <linux/mm.h>
#include <linux/printk.h>

#include "helpers.h"

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

void *cm_pv_compat_alloc(size_t size, gfp_t flags, bool may_vmalloc)
{
	return may_vmalloc ? kvmalloc(size, flags) : kmalloc(size, flags);
}

void cm_pv_compat_mutex_init(struct mutex *lock, const char *name, struct lock_class_key *key)
{
	__mutex_init(lock, name, key);
}

void cm_pv_compat_mutex_lock(struct mutex *lock)
{
	mutex_lock(lock);
}

void cm_pv_compat_print(int level, const char *text, int length)
{
	if (level == LOGLEVEL_INFO)
		pr_info("%.*s", length, text);
	else if (level == LOGLEVEL_WARNING)
		pr_warn("%.*s", length, text);
	else if (level == LOGLEVEL_ERR)
		pr_err("%.*s", length, text);
	else
		pr_emerg("%.*s", length, text);
}

static int __init compat_init(void)
{
	return cm_pv_compat_init();
}
module_init(compat_init);

static void __exit compat_exit(void)
{
	cm_pv_compat_exit();
}
module_exit(compat_exit);
