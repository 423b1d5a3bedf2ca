// SPDX-License-Identifier: GPL-2.0
/*
 * A card's cleanup and its functions' resets. The kernel crate's delayed work can
 * be neither moved nor cancelled, so it could outlive the module.
 */

#include <linux/mlx4/device.h>
#include <linux/mlx4/driver.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "private.h"

struct cm_pv_cleanup {
	struct delayed_work work;
	struct ib_device *ibdev;
};

struct cm_pv_resets {
	struct notifier_block notifier;
	/* Not the cleanup's own work, which a handler could move to a later time. */
	struct work_struct work;
	struct ib_device *ibdev;
};

static void run_cleanup(struct work_struct *work)
{
	cm_pv_on_cleanup(container_of(work, struct cm_pv_cleanup, work.work)->ibdev);
}

struct cm_pv_cleanup *cm_pv_cleanup_create(struct ib_device *ibdev)
{
	struct cm_pv_cleanup *cleanup = kzalloc_obj(*cleanup);

	if (cleanup) {
		INIT_DELAYED_WORK(&cleanup->work, run_cleanup);
		cleanup->ibdev = ibdev;
	}
	return cleanup;
}

void cm_pv_cleanup_in(struct cm_pv_cleanup *cleanup, u64 jiffies_from_now)
{
	mod_delayed_work(system_dfl_wq, &cleanup->work, jiffies_from_now);
}

void cm_pv_cleanup_destroy(struct cm_pv_cleanup *cleanup)
{
	cancel_delayed_work_sync(&cleanup->work);
	kfree(cleanup);
}

static void run_after_reset(struct work_struct *work)
{
	cm_pv_on_cleanup(container_of(work, struct cm_pv_resets, work)->ibdev);
}

/* May run in an interrupt. */
static int notify(struct notifier_block *notifier, unsigned long event, void *slave)
{
	struct cm_pv_resets *resets = container_of(notifier, struct cm_pv_resets, notifier);

	if (event == MLX4_DEV_EVENT_SLAVE_SHUTDOWN || event == MLX4_DEV_EVENT_SLAVE_INIT) {
		cm_pv_on_reset(resets->ibdev, *(int *)slave, cm_pv_next_id(resets->ibdev));
		queue_work(system_dfl_wq, &resets->work);
	}
	return NOTIFY_DONE;
}

int cm_pv_resets_start(struct ib_device *ibdev, struct cm_pv_resets **started)
{
	struct cm_pv_resets *resets = kzalloc_obj(*resets);
	int err;

	if (!resets)
		return -ENOMEM;

	INIT_WORK(&resets->work, run_after_reset);
	resets->notifier.notifier_call = notify;
	resets->ibdev = ibdev;
	err = cm_pv_register_notifier(ibdev, &resets->notifier);
	if (err)
		kfree(resets);
	else
		*started = resets;
	return err;
}

void cm_pv_resets_stop(struct cm_pv_resets *resets)
{
	cm_pv_unregister_notifier(resets->ibdev, &resets->notifier);
	cancel_work_sync(&resets->work);
	kfree(resets);
}
