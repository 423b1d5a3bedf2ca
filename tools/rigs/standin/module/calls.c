// SPDX-License-Identifier: GPL-2.0
/* Calls the handlers as mlx4_ib does: from a port's ordered queue for that direction. */
#include <linux/kthread.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "standin.h"

/* The calls of one work item. All run on the queue of the first, since a wake is dear. */
#define RUN_LENGTH 256

struct standin_run {
	struct work_struct work;
	struct completion done;
	struct standin_device *device;
	struct task_struct *sender;
	struct standin_call __user *calls;
	u64 count;
	bool stalled;
	int err;
};

static int null_handler(struct ib_device *ib, int port, int function, struct ib_mad *mad)
{
	return 0;
}

static bool is_inbound(const struct standin_call *call)
{
	return call->operation == STANDIN_DEMUX || call->operation == STANDIN_DEMUX_ROCE;
}

static int fetch_call(struct standin_call *call, const struct standin_call __user *from)
{
	if (copy_from_user(call, from, sizeof(*call)))
		return -EFAULT;
	if (call->operation > STANDIN_NULL || call->port < 1 || call->port > MLX4_MAX_PORTS)
		return -EINVAL;
	return 0;
}

static void make_call(struct standin_device *device, struct standin_call *call)
{
	struct ib_mad *mad = (struct ib_mad *)call->mad;
	struct standin_hooks hooks = device->hooks;
	u64 start;

	if (is_inbound(call)) {
		int *function = call->operation == STANDIN_DEMUX ? &call->function : NULL;

		start = ktime_get_ns();
		call->status = hooks.demux(device->ib, call->port, function, mad);
	} else {
		if (call->operation == STANDIN_NULL)
			hooks.multiplex = null_handler;
		OPTIMIZER_HIDE_VAR(hooks.multiplex);
		start = ktime_get_ns();
		call->status = hooks.multiplex(device->ib, call->port, call->function, mad);
	}
	call->nanoseconds = ktime_get_ns() - start;
}

static int make_calls(struct standin_run *run)
{
	struct standin_call call;

	for (u64 i = 0; i < run->count; i++) {
		int err = fetch_call(&call, &run->calls[i]);

		if (err)
			return err;
		if (run->stalled)
			standin_may_stall(true);
		make_call(run->device, &call);
		if (run->stalled)
			standin_may_stall(false);
		if (copy_to_user(&run->calls[i], &call, sizeof(call)))
			return -EFAULT;
		cond_resched();
	}
	return 0;
}

/* Fault injection goes by task, so the worker borrows the sender's marks, and then drops them. */
static void take_fault_marks(const struct task_struct *from)
{
#ifdef CONFIG_FAULT_INJECTION
	current->make_it_fail = from ? from->make_it_fail : 0;
	current->fail_nth = from ? from->fail_nth : 0;
#endif
}

static void work_for_sender(struct work_struct *work)
{
	struct standin_run *run = container_of(work, struct standin_run, work);

	kthread_use_mm(run->sender->mm);
	take_fault_marks(run->sender);
	run->err = make_calls(run);
	take_fault_marks(NULL);
	kthread_unuse_mm(run->sender->mm);
	complete(&run->done);
}

static int queue_and_wait(struct standin_run *run)
{
	struct mlx4_ib_demux_ctx *demux;
	struct standin_call first;
	int err = fetch_call(&first, run->calls);

	if (err)
		return err;
	demux = &run->device->mlx4->sriov.demux[first.port - 1];
	INIT_WORK_ONSTACK(&run->work, work_for_sender);
	init_completion(&run->done);
	queue_work(is_inbound(&first) ? demux->wi_wq : demux->wq, &run->work);
	wait_for_completion(&run->done);
	destroy_work_on_stack(&run->work);
	return run->err;
}

/* The device must be a master, and be locked for reading. */
int standin_run_batch(struct standin_device *device, const struct standin_batch *batch)
{
	struct standin_call __user *calls = u64_to_user_ptr(batch->calls);

	for (u64 done = 0; done < batch->count; done += RUN_LENGTH) {
		struct standin_run run = {
			.device = device,
			.sender = current,
			.calls = calls + done,
			.count = min_t(u64, batch->count - done, RUN_LENGTH),
			.stalled = batch->caller == STANDIN_STALLING_QUEUE,
		};
		int err = batch->caller == STANDIN_SENDER ? make_calls(&run) : queue_and_wait(&run);

		if (!err && fatal_signal_pending(current))
			err = -EINTR;
		if (err)
			return err;
	}
	return 0;
}
