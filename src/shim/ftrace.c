// SPDX-License-Identifier: GPL-2.0
/*
 * Redirects the functions of cm_pv_hooks[] with ftrace, and keeps the module's
 * text in place for as long as a redirected call may be in it.
 *
 * Rust's list of devices is locked around every call of this file's functions.
 */

#include <linux/delay.h>
#include <linux/ftrace.h>
#include <linux/rcupdate.h>

#include "private.h"

atomic_t cm_pv_calls_inside;

static struct ftrace_ops ops;
static bool is_registered, has_all;

static void notrace redirect(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *unused,
			     struct ftrace_regs *regs)
{
	for (const struct cm_pv_hook *hook = cm_pv_hooks; hook->name; hook++) {
		if (hook->site == ip) {
			cm_pv_enter();
			ftrace_regs_set_instruction_pointer(regs, (unsigned long)hook->replacement);
			return;
		}
	}
}

/*
 * The functions are added one by one so that a refusal can name its function.
 * IPMODIFY makes ftrace refuse whichever comes second of us and a livepatch.
 * PERMANENT keeps the sysctl ftrace_enabled from switching the hooks off.
 */
int cm_pv_hook(void)
{
	/* Some are left without the others only if ftrace shut itself down halfway. */
	if (is_registered)
		return has_all ? 0 : -ENODEV;
	has_all = false;

	/* ftrace leaves pointers to freed memory in a structure that it has used. */
	ops = (struct ftrace_ops) {
		.func = redirect,
		.flags = FTRACE_OPS_FL_DYNAMIC | FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT,
	};
	for (const struct cm_pv_hook *hook = cm_pv_hooks; hook->name; hook++) {
		int err = ftrace_set_filter_ip(&ops, hook->site, false, false);

		if (!err && !is_registered) {
			err = register_ftrace_function(&ops);
			is_registered = !err;
		}
		if (!err)
			continue;

		if (err == -EBUSY)
			pr_err("cannot hook %s: a livepatch replaces it, or ftrace is disabled\n",
			       hook->name);
		else
			pr_err("cannot hook %s: error %d\n", hook->name, err);
		if (is_registered)
			cm_pv_unhook();
		else
			ftrace_free_filter(&ops);
		return err;
	}
	has_all = true;
	return 0;
}

/*
 * Returns once no task runs a replacement, or the poll function of tunnels.c if
 * that was removed beforehand. It fails only if ftrace has shut itself down.
 */
int cm_pv_unhook(void)
{
	int err;

	if (!is_registered)
		return 0;

	/* This waits for the tasks that have entered our code and not yet counted themselves. */
	err = unregister_ftrace_function(&ops);
	if (err) {
		pr_err("ftrace has shut itself down, so the hooks stay until the next boot\n");
		return err;
	}
	is_registered = false;
	ftrace_free_filter(&ops);

	/* A replacement can sleep, which no kind of RCU covers. */
	while (atomic_read(&cm_pv_calls_inside))
		fsleep(USEC_PER_MSEC);

	/* A call that has counted itself off still has to return. */
	synchronize_rcu_tasks();
	return 0;
}
