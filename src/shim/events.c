// SPDX-License-Identifier: GPL-2.0
/*
 * What calls into a served device, apart from MADs: its cleanup and its
 * functions' resets. The kernel crate's delayed work can be neither moved nor
 * cancelled.
 */

#include <linux/mlx4/device.h>
#include <linux/mlx4/driver.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "shim.h"

struct cm_pv_events {
	struct delayed_work cleanup;
	/* Apart from cleanup, so that moving that one cannot put a reset off. */
	struct work_struct after_reset;
	struct notifier_block notifier;
	struct mlx4_dev *dev;
	size_t slot;
};

static void run_cleanup(struct work_struct *work)
{
	cm_pv_on_cleanup(container_of(work, struct cm_pv_events, cleanup.work)->slot);
}

static void run_after_reset(struct work_struct *work)
{
	cm_pv_on_cleanup(container_of(work, struct cm_pv_events, after_reset)->slot);
}

/* May run in an interrupt. */
static int notify(struct notifier_block *notifier, unsigned long event, void *slave)
{
	struct cm_pv_events *events = container_of(notifier, struct cm_pv_events, notifier);

	if (event == MLX4_DEV_EVENT_SLAVE_SHUTDOWN || event == MLX4_DEV_EVENT_SLAVE_INIT) {
		cm_pv_on_reset(events->slot, *(int *)slave);
		queue_work(system_dfl_wq, &events->after_reset);
	}
	return NOTIFY_DONE;
}

struct cm_pv_events *cm_pv_events_start(struct ib_device *ibdev, size_t slot)
{
	struct cm_pv_events *events = kzalloc_obj(*events);

	if (!events)
		return NULL;

	INIT_DELAYED_WORK(&events->cleanup, run_cleanup);
	INIT_WORK(&events->after_reset, run_after_reset);
	events->notifier.notifier_call = notify;
	events->dev = cm_pv_core_device(ibdev);
	events->slot = slot;
	if (mlx4_register_event_notifier(events->dev, &events->notifier)) {
		kfree(events);
		return NULL;
	}
	return events;
}

void cm_pv_events_stop(struct cm_pv_events *events)
{
	mlx4_unregister_event_notifier(events->dev, &events->notifier);
	disable_work_sync(&events->after_reset);
	disable_delayed_work_sync(&events->cleanup);
	kfree(events);
}

void cm_pv_cleanup_in(struct cm_pv_events *events, unsigned long delay)
{
	mod_delayed_work(system_dfl_wq, &events->cleanup, delay);
}
