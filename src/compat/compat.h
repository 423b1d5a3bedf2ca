/* SPDX-License-Identifier: GPL-2.0 */
/* What an older kernel lacks. Every C file begins with this, by way of c.mk. */
#ifndef MLX4_CM_PV_COMPAT_H
#define MLX4_CM_PV_COMPAT_H

#include <linux/ftrace.h>
#include <linux/kobject.h>
#include <linux/log2.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/sysfs.h>
#include <linux/workqueue.h>

#include <probes.h>

#ifndef kzalloc_obj
#define kzalloc_obj(object) kzalloc(sizeof(object), GFP_KERNEL)
#endif

#ifndef HAVE_DEFAULT_WORKQUEUE
#define system_dfl_wq system_unbound_wq
#endif

/* An estimate, which overlooks the caches of 96 and 192 bytes. */
#ifndef HAVE_KMALLOC_SIZE_ROUNDUP
#define kmalloc_size_roundup(size) roundup_pow_of_two(size)
#endif

#ifndef HAVE_CONST_KOBJ_TYPE
#define kobject_init(kobj, type) kobject_init(kobj, (void *)(type))
#endif

/* The callbacks differ only in a const. */
#ifndef HAVE_CONST_BIN_ATTRIBUTE
#undef __BIN_ATTR
#define __BIN_ATTR(file, permissions, reader, writer, length) {		\
	.attr = { .name = __stringify(file), .mode = permissions },	\
	.read = (void *)(reader),					\
	.write = (void *)(writer),					\
	.size = length,							\
}
#endif

#ifdef HAVE_CONST_MODULE_ATTRIBUTE
#define const_module_attribute const struct module_attribute
#else
#define const_module_attribute struct module_attribute
#endif

#ifndef ftrace_regs_set_instruction_pointer
#define ftrace_regs_set_instruction_pointer ftrace_instruction_pointer_set
#endif

/* An empty filter holds no memory either, but making it needs some for a moment. */
#ifndef HAVE_FTRACE_FREE_FILTER
#define ftrace_free_filter(ops) ftrace_set_filter(ops, NULL, 0, true)
#endif

/* Without it, tunnels.c is left with a race that the driver's own interrupt has too. */
#ifndef HAVE_CANCEL_WORK
#define cancel_work(work) ((void)(work))
#endif

static inline const void *module_rodata(const struct module *mod, size_t *size)
{
#ifdef HAVE_MODULE_MEMORY
	*size = mod->mem[MOD_RODATA].size;
	return mod->mem[MOD_RODATA].base;
#else
	*size = mod->core_layout.ro_size - mod->core_layout.text_size;
	return mod->core_layout.base + mod->core_layout.text_size;
#endif
}

#ifndef HAVE_MLX4_EVENT_NOTIFIER
#define CM_PV_OWN_EVENT_NOTIFIER

struct mlx4_dev;
struct notifier_block;

int mlx4_register_event_notifier(struct mlx4_dev *dev, struct notifier_block *notifier);
int mlx4_unregister_event_notifier(struct mlx4_dev *dev, struct notifier_block *notifier);
#endif

#endif
