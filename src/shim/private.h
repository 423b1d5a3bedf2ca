/* SPDX-License-Identifier: GPL-2.0 */
/* What the shim's files share with each other, and not with Rust. */
#ifndef MLX4_CM_PV_PRIVATE_H
#define MLX4_CM_PV_PRIVATE_H

#include <linux/livepatch.h>
#include <linux/printk.h>

#include "shim.h"

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

struct ib_wc;
struct mlx4_dev;
struct module;
struct notifier_block;

/* driver.c */
bool cm_pv_check_build(const struct module *driver);
bool cm_pv_build_matches(void);
struct mlx4_dev *cm_pv_core_device(struct ib_device *ibdev);
bool cm_pv_is_roce(struct ib_device *ibdev, u32 port);
enum cm_pv_fate cm_pv_fate_to_slave(struct ib_device *ibdev, int slave, u32 port,
				    const struct ib_wc *wc, int err);
enum cm_pv_fate cm_pv_fate_to_wire(struct ib_device *ibdev, u32 port, int err);

/* modules.c */
bool cm_pv_rodata_contains(const struct module *mod, const void *bytes, size_t len);
void cm_pv_load_ib_cm(void);
void cm_pv_find_core_functions(void);
int cm_pv_register_notifier(struct mlx4_dev *dev, struct notifier_block *notifier);
void cm_pv_unregister_notifier(struct mlx4_dev *dev, struct notifier_block *notifier);
bool cm_pv_default_vlan(struct mlx4_dev *dev, int port, int slave, u16 *vlan);

/* livepatch.c: the first CM_PV_CM_FUNCS of its functions are cm.c's entry points. */
#define CM_PV_CM_FUNCS 4
extern struct klp_func cm_pv_funcs[];
extern struct klp_patch cm_pv_patch;

/* rivals.c */
int cm_pv_refuse_earlier_rivals(void);
int cm_pv_watch_for_rivals(void);
void cm_pv_stop_watching_for_rivals(void);

#endif
