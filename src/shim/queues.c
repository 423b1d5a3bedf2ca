// SPDX-License-Identifier: GPL-2.0
/*
 * Waits on the driver's own work queues, and makes the driver wait on them.
 * card/hand_over.rs has the argument that rests on this.
 */

#include <linux/completion.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "mlx4_ib.h"
#include "shim.h"

static DEFINE_MUTEX(hold_lock);
static DECLARE_COMPLETION(released);

static void wait_for_release(struct work_struct *work)
{
	wait_for_completion(&released);
}

/* There is only one, and it is static, so that a hand-back cannot fail for want of it. */
static DECLARE_WORK(hold_work, wait_for_release);

/*
 * Keeps the driver from destroying a physical function's queues and cm.c's
 * tables until cm_pv_release(). It fails unless the probe has ended well and the
 * removal has not begun.
 *
 * mlx4_ib_close_sriov() sets is_going_down under this spinlock, and its next step
 * is to flush the first port's ud_wq. MADs do not pass through that queue.
 */
bool cm_pv_hold(struct ib_device *ibdev)
{
	struct mlx4_ib_dev *mlx4 = to_mdev(ibdev);
	unsigned long flags;
	bool is_held;

	/* Until this is set a failed probe destroys the queues, and sets no flag first. */
	if (!READ_ONCE(mlx4->ib_active))
		return false;

	mutex_lock(&hold_lock);
	reinit_completion(&released);
	spin_lock_irqsave(&mlx4->sriov.going_down_lock, flags);
	is_held = !mlx4->sriov.is_going_down;
	if (is_held)
		queue_work(mlx4->sriov.demux[0].ud_wq, &hold_work);
	spin_unlock_irqrestore(&mlx4->sriov.going_down_lock, flags);
	if (!is_held)
		mutex_unlock(&hold_lock);
	return is_held;
}

void cm_pv_release(void)
{
	complete(&released);
	cancel_work_sync(&hold_work);
	mutex_unlock(&hold_lock);
}

void cm_pv_flush_tunnels(struct ib_device *ibdev, u8 port)
{
	flush_workqueue(to_mdev(ibdev)->sriov.demux[port - 1].wq);
}

void cm_pv_flush_wire(struct ib_device *ibdev, u8 port)
{
	flush_workqueue(to_mdev(ibdev)->sriov.demux[port - 1].wi_wq);
}
