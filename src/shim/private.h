/* SPDX-License-Identifier: GPL-2.0 */
/* What the shim's files share with each other, and not with Rust. */
#ifndef MLX4_CM_PV_PRIVATE_H
#define MLX4_CM_PV_PRIVATE_H

#include <linux/atomic.h>
#include <linux/printk.h>

#include "shim.h"

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

struct ib_wc;
struct notifier_block;

/* core.c */
void cm_pv_find_core_functions(void);
int cm_pv_register_notifier(struct ib_device *ibdev, struct notifier_block *notifier);
void cm_pv_unregister_notifier(struct ib_device *ibdev, struct notifier_block *notifier);

/* device.c */
bool cm_pv_is_roce(struct ib_device *ibdev, u32 port);
enum cm_pv_fate cm_pv_fate_to_slave(struct ib_device *ibdev, int slave, u32 port,
				    const struct ib_wc *wc, int err);
enum cm_pv_fate cm_pv_fate_to_wire(struct ib_device *ibdev, u32 port, int err);

/* driver.c */
void *cm_pv_find_function(const char *name);
void cm_pv_load_ib_cm(void);

/* ftrace.c; the driver's calls into the module count themselves in, and off as their last step. */
extern atomic_t cm_pv_calls_inside;

static __always_inline void cm_pv_enter(void)
{
	atomic_inc(&cm_pv_calls_inside);
}

static __always_inline int cm_pv_leave(int result)
{
	/* Whoever sees the count fall may free what the call has used. */
	smp_mb__before_atomic();
	atomic_dec(&cm_pv_calls_inside);
	return result;
}

/* hooks.c; the list ends with an empty name. */
struct cm_pv_hook {
	const char *name;
	void *replacement;
	unsigned long site;
};

extern struct cm_pv_hook cm_pv_hooks[];
int cm_pv_find_hooked_functions(void);

/* tunnels.c */
int cm_pv_find_tunnel_functions(void);

#endif
