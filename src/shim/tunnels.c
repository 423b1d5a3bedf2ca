// SPDX-License-Identifier: GPL-2.0
/*
 * Lets Rust end a tunnel's turn; card/turns.rs says when.
 *
 * Each function sends its MADs through a tunnel, and a port's tunnels share one
 * ordered work queue. A tunnel's work polls until it finds nothing, through the
 * device's ops.poll_cq, which is replaced here. Hooking the poll function itself
 * would cost every other user of the card ten times as much.
 */

#include <linux/delay.h>
#include <linux/static_call.h>
#include <linux/workqueue.h>
#include <asm/ibt.h>

#include "mlx4_ib.h"
#include "private.h"

/* Long enough for the wire's worker to free many places, and short against a MAD's timeout. */
#define PAUSE_US 200

DEFINE_STATIC_CALL_NULL(cm_pv_poll, mlx4_ib_poll_cq);

static void *driver_poll_cq, *tunnel_handler;

static void *find_pointer(const char *name)
{
	void *site = cm_pv_find_function(name);

	return site ? site - ENDBR_INSN_SIZE : NULL;
}

/* Must run each time that mlx4_ib is loaded, while no device takes turns. */
int cm_pv_find_tunnel_functions(void)
{
	tunnel_handler = find_pointer("mlx4_ib_tunnel_comp_handler");
	driver_poll_cq = find_pointer("mlx4_ib_poll_cq");
	static_call_update(cm_pv_poll, driver_poll_cq);
	return tunnel_handler && driver_poll_cq ? 0 : -ENOENT;
}

/* The driver frees this context only after it has flushed the tunnels' queue. */
static u32 places_used_on_wire(const struct mlx4_ib_demux_pv_ctx *tunnel)
{
	struct mlx4_ib_demux_pv_ctx *wire = to_mdev(tunnel->ib_dev)->sriov.sqps[tunnel->port - 1];
	u32 tail;

	if (!wire || READ_ONCE(wire->state) != DEMUX_PV_STATE_ACTIVE)
		return 0;
	/* The tail is read first, since it never passes the head. */
	tail = READ_ONCE(wire->qp[IB_QPT_GSI].tx_ix_tail);
	return READ_ONCE(wire->qp[IB_QPT_GSI].tx_ix_head) - tail;
}

/*
 * Queues the tunnel's work behind its neighbours', just as its interrupt would.
 *
 * To destroy a tunnel, the driver changes its state and then flushes the queue.
 * That flush waits for this run of the work, but would miss the next one if it
 * began between the handler's look at the state and its queueing.
 */
static void queue_again(struct ib_cq *cq, struct mlx4_ib_demux_pv_ctx *tunnel)
{
	cq->comp_handler(cq, cq->cq_context);
	/* The queueing must be visible to a flush that follows a state which we miss. */
	smp_mb();
	if (READ_ONCE(tunnel->state) != DEMUX_PV_STATE_ACTIVE)
		cancel_work(&tunnel->work);
}

static noinline int poll_tunnel(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	struct mlx4_ib_demux_pv_ctx *tunnel = cq->cq_context;
	struct ib_device *ibdev = tunnel->ib_dev;
	int found = 0;

	cm_pv_enter();
	switch (cm_pv_on_poll(ibdev, tunnel->port, tunnel->slave, places_used_on_wire(tunnel))) {
	case CM_PV_TURN_GOES_ON:
		found = static_call(cm_pv_poll)(cq, count, wc);
		if (found <= 0)
			cm_pv_on_tunnel_empty(ibdev, tunnel->port);
		break;
	case CM_PV_TURN_WAITS:
		usleep_range(PAUSE_US, 2 * PAUSE_US);
		fallthrough;
	case CM_PV_TURN_ENDS:
		queue_again(cq, tunnel);
	}
	return cm_pv_leave(found);
}

static int poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	if (cq->comp_handler == tunnel_handler)
		return poll_tunnel(cq, count, wc);
	return static_call(cm_pv_poll)(cq, count, wc);
}

/* Calls may still be under way after these are stopped, until cm_pv_unhook() has returned. */
void cm_pv_take_turns(struct ib_device *ibdev, bool on)
{
	if (on)
		cmpxchg(&ibdev->ops.poll_cq, driver_poll_cq, poll_cq);
	else
		cmpxchg(&ibdev->ops.poll_cq, poll_cq, driver_poll_cq);
}
