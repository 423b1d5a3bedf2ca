// SPDX-License-Identifier: GPL-2.0
/*
 * Each part is compiled by itself, to learn whether the kernel has what it uses.
 * A version number cannot tell, since distributions backport.
 */

/* If even this fails, the compiler is at fault and no other answer counts. */
#include <linux/module.h>
#ifdef PROBE_ANYTHING
#endif

#ifdef PROBE_DEFAULT_WORKQUEUE
#include <linux/workqueue.h>
void *probe = &system_dfl_wq;
#endif

#ifdef PROBE_MODULE_MEMORY
size_t probe = offsetof(struct module, mem[MOD_RODATA].base);
#endif

#ifdef PROBE_MLX4_EVENT_NOTIFIER
#include <linux/mlx4/driver.h>
void *probe = mlx4_register_event_notifier;
#endif

#ifdef PROBE_KMALLOC_SIZE_ROUNDUP
#include <linux/slab.h>
void *probe = kmalloc_size_roundup;
#endif

#ifdef PROBE_CONST_KOBJ_TYPE
void (*probe)(struct kobject *kobj, const struct kobj_type *type) = kobject_init;
#endif

#ifdef PROBE_CONST_BIN_ATTRIBUTE
ssize_t read(struct file *file, struct kobject *kobj, const struct bin_attribute *attribute,
	     char *bytes, loff_t offset, size_t room);
const struct bin_attribute probe = { .read = read };
#endif

#ifdef PROBE_CONST_MODULE_ATTRIBUTE
ssize_t show(const struct module_attribute *attribute, struct module_kobject *module, char *text);
const struct module_attribute probe = { .show = show };
#endif

#ifdef PROBE_CANCEL_WORK
#include <linux/workqueue.h>
void *probe = cancel_work;
#endif
