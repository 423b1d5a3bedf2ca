// SPDX-License-Identifier: GPL-2.0
/*
 * A thread that holds a livepatch transition open and can still make calls,
 * which then run the code from before the transition.
 *
 * Livepatch switches a kernel thread only once it has read its whole stack, and
 * gives up after 100 frames.
 */
#include "standin.h"

#define STALL_FRAMES 110

static DEFINE_MUTEX(stall_lock);
static DECLARE_COMPLETION(stall_reached);
static struct kthread_worker stall_worker;
static struct task_struct *stall_task;

static noinline void descend(int frames)
{
	if (frames) {
		descend(frames - 1);
	} else {
		complete(&stall_reached);
		kthread_worker_fn(&stall_worker);
	}
	/* A tail call would leave no frame. */
	barrier();
}

static int stall_thread(void *unused)
{
	descend(STALL_FRAMES);
	return 0;
}

int standin_stall(void)
{
	struct task_struct *task;

	guard(mutex)(&stall_lock);
	if (stall_task)
		return -EALREADY;
	kthread_init_worker(&stall_worker);
	task = kthread_run(stall_thread, NULL, "standin_stall");
	if (IS_ERR(task))
		return PTR_ERR(task);
	wait_for_completion(&stall_reached);
	stall_task = task;
	return 0;
}

int standin_resume(void)
{
	guard(mutex)(&stall_lock);
	if (!stall_task)
		return -ESRCH;
	kthread_stop(stall_task);
	stall_task = NULL;
	return 0;
}

int standin_run_stalled(struct kthread_work *work)
{
	guard(mutex)(&stall_lock);
	if (!stall_task)
		return -ESRCH;
	kthread_queue_work(&stall_worker, work);
	kthread_flush_work(work);
	return 0;
}
