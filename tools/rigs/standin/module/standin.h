/* SPDX-License-Identifier: GPL-2.0 */
#ifndef STANDIN_H
#define STANDIN_H

#include <linux/mlx4/driver.h>

#include "shim/mlx4_ib.h"
#include "uapi.h"

/* cm.c's entry points. A call of a handler lands in mlx4_cm_pv while that has it hooked. */
struct standin_hooks {
	typeof(mlx4_ib_multiplex_cm_handler) *multiplex;
	typeof(mlx4_ib_demux_cm_handler) *demux;
	void (*init)(struct mlx4_ib_dev *dev);
	void (*clean)(struct mlx4_ib_dev *dev, int slave);
};

struct standin_device {
	/* Held for writing to probe and remove, and for reading to use. */
	struct rw_semaphore lock;
	/* NULL while the slot is free. */
	struct ib_device *ib;
	/* The rest is unset for another vendor's device. */
	struct mlx4_ib_dev *mlx4;
	struct module *driver;
	struct standin_hooks hooks;
};

/* calls.c */
int standin_run_batch(struct standin_device *device, const struct standin_batch *batch);

/* core.c */
struct mlx4_dev *standin_alloc_core(u32 kind, int num_vfs);
void standin_free_core(struct mlx4_dev *dev);
int standin_raise(struct mlx4_dev *dev, enum mlx4_dev_event event, int function);

/* device.c */
int standin_probe(struct standin_device *device, u32 index, u32 kind, u64 num_vfs);
int standin_remove(struct standin_device *device);

/* qps.c */
void standin_init_qps(struct mlx4_dev *dev);
int standin_create_qps(struct mlx4_dev *dev, int function, u32 first, u32 count);
int standin_destroy_qps(struct mlx4_dev *dev, int function, u32 first, u32 count);
void standin_free_qps(struct mlx4_dev *dev);

/* stall.c */
int standin_stall(void);
int standin_resume(void);
void standin_may_stall(bool may);

#endif
