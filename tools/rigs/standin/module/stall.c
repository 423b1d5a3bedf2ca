// SPDX-License-Identifier: GPL-2.0
/*
 * A trap that puts one call of a handler to sleep inside that handler, as a slow
 * allocation would. It is a kprobe on a function that the handler calls.
 */
#include <linux/kprobes.h>
#include <linux/moduleparam.h>

#include "standin.h"

static char stall_in[KSYM_NAME_LEN];
module_param_string(stall_in, stall_in, sizeof(stall_in), 0644);
MODULE_PARM_DESC(stall_in, "The function for the trap; it must be one that may sleep");

static bool asleep;
module_param(asleep, bool, 0444);
MODULE_PARM_DESC(asleep, "Whether a call is in the trap");

static DEFINE_MUTEX(stall_lock);
static DECLARE_COMPLETION(resumed);
static struct kprobe trap;
static bool is_set;
static struct task_struct *victim;
static long (*trapped_function)(long first, long second, long third);

static long sleep_then_call(long first, long second, long third)
{
	WRITE_ONCE(asleep, true);
	wait_for_completion(&resumed);
	WRITE_ONCE(asleep, false);
	return trapped_function(first, second, third);
}

static int divert(struct kprobe *probe, struct pt_regs *regs)
{
	if (!in_task() || cmpxchg(&victim, current, NULL) != current)
		return 0;
	instruction_pointer_set(regs, (unsigned long)sleep_then_call);
	return 1;
}

/* A kprobe may change the instruction pointer only if it has this handler too. */
static void do_nothing(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

int standin_stall(void)
{
	int err;

	guard(mutex)(&stall_lock);
	if (is_set)
		return -EALREADY;
	trap = (struct kprobe) {
		.symbol_name = strim(stall_in),
		.pre_handler = divert,
		.post_handler = do_nothing,
	};
	reinit_completion(&resumed);
	err = register_kprobe(&trap);
	trapped_function = (void *)trap.addr;
	is_set = !err;
	return err;
}

int standin_resume(void)
{
	guard(mutex)(&stall_lock);
	if (!is_set)
		return -ESRCH;
	unregister_kprobe(&trap);
	is_set = false;
	complete_all(&resumed);
	return 0;
}

/* Says whether the calling task is the one that the trap is for. */
void standin_may_stall(bool may)
{
	WRITE_ONCE(victim, may ? current : NULL);
}
