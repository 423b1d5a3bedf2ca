// SPDX-License-Identifier: GPL-2.0
/*
 * For the stand-in kernel crate: what is a macro or an inline function in some
 * kernel or configuration. kernel/bindings.rs declares these.
 */

#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/printk.h>

/* Only Rust calls them, so no header has their prototypes. */
#define HELPER(declaration) declaration; declaration

HELPER(void *cm_pv_compat_alloc(size_t size, gfp_t flags, bool may_vmalloc))
{
	return may_vmalloc ? kvmalloc(size, flags) : kmalloc(size, flags);
}

HELPER(void cm_pv_compat_mutex_init(struct mutex *lock, const char *name,
				    struct lock_class_key *key))
{
	__mutex_init(lock, name, key);
}

HELPER(void cm_pv_compat_mutex_lock(struct mutex *lock))
{
	mutex_lock(lock);
}

HELPER(void cm_pv_compat_print(int level, const char *text, int length))
{
	printk(KERN_SOH "%d" KBUILD_MODNAME ": %.*s", level, length, text);
}

/* module! defines these two. */
int cm_pv_compat_init(void);
void cm_pv_compat_exit(void);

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
