// SPDX-License-Identifier: GPL-2.0
/*
 * For tests only: makes Soft-RoCE raise IB_EVENT_COMM_EST.
 *
 * An adapter raises it when data overtakes the RTU, and the NVMe target then
 * calls rdma_notify(). Soft-RoCE never does, so a connection without an RTU
 * could not come about. Raising it for every request packet is harmless:
 * ib_cm ignores it on an established connection.
 */

#include <linux/kprobes.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static int raise_comm_est(struct kprobe *probe, struct pt_regs *regs)
{
	/* The first argument is a struct rxe_qp, which begins with this. */
	struct ib_qp *qp = (void *)regs_get_kernel_argument(regs, 0);
	struct ib_event event = {
		.device = qp->device,
		.element.qp = qp,
		.event = IB_EVENT_COMM_EST,
	};

	if (qp->qp_type == IB_QPT_RC && !qp->uobject && qp->event_handler)
		qp->event_handler(&event, qp->qp_context);
	return 0;
}

static struct kprobe request_probe = {
	.symbol_name = "rdma_rxe:rxe_resp_queue_pkt",
	.pre_handler = raise_comm_est,
};

static int __init rxe_comm_est_init(void)
{
	return register_kprobe(&request_probe);
}
module_init(rxe_comm_est_init);

static void __exit rxe_comm_est_exit(void)
{
	unregister_kprobe(&request_probe);
}
module_exit(rxe_comm_est_exit);

MODULE_DESCRIPTION("Raises IB_EVENT_COMM_EST on Soft-RoCE, for tests");
MODULE_LICENSE("GPL");
