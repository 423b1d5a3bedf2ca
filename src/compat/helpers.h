/* SPDX-License-Identifier: GPL-2.0 */
/* Between the stand-in kernel crate and C. kernel/bindings.rs repeats the first half. */
#ifndef MLX4_CM_PV_COMPAT_HELPERS_H
#define MLX4_CM_PV_COMPAT_HELPERS_H

#include <linux/mutex.h>
#include <linux/types.h>

/* helpers.c */
void *cm_pv_compat_alloc(size_t size, gfp_t flags, bool may_vmalloc);
void cm_pv_compat_mutex_init(struct mutex *lock, const char *name, struct lock_class_key *key);
void cm_pv_compat_mutex_lock(struct mutex *lock);
void cm_pv_compat_print(int level, const char *text, int length);

/* Defined by module! */
int cm_pv_compat_init(void);
void cm_pv_compat_exit(void);

#endif
