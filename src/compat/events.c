// SPDX-License-Identifier: GPL-2.0
/*
 * mlx4_core's event notifiers, for a kernel that predates them.
 *
 * There, events go only to a registered mlx4_interface. Registering takes the
 * mutex under which mlx4_ib probes a device, so it cannot be done for a new
 * device, and it would pin mlx4_core. So this listens with ftrace at the function
 * that all events pass through.
 */
#ifndef HAVE_MLX4_EVENT_NOTIFIER

#include <linux/ftrace.h>
#include <linux/mutex.h>
#include <linux/notifier.h>

struct listener {
	struct ftrace_ops ops;
	struct list_head link;
	struct mlx4_dev *dev;
	struct notifier_block *notifier;
};

static LIST_HEAD(listeners);
static DEFINE_MUTEX(listeners_lock);

/* The arguments are those of mlx4_dispatch_event(dev, event, parameter). */
static void notrace on_dispatch(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				struct ftrace_regs *ftrace_regs)
{
	struct listener *listener = container_of(ops, struct listener, ops);
	struct pt_regs *regs = ftrace_get_regs(ftrace_regs);
	int parameter = regs->dx;

	if ((void *)regs->di == listener->dev)
		listener->notifier->notifier_call(listener->notifier, (u32)regs->si, &parameter);
}

static void free_listener(struct listener *listener)
{
	ftrace_free_filter(&listener->ops);
	kfree(listener);
}

int mlx4_register_event_notifier(struct mlx4_dev *dev, struct notifier_block *notifier)
{
	struct listener *listener = kzalloc_obj(*listener);
	unsigned char function[] = "mlx4_dispatch_event";
	int err;

	if (!listener)
		return -ENOMEM;

	listener->dev = dev;
	listener->notifier = notifier;
	listener->ops.func = on_dispatch;
	listener->ops.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_PERMANENT;
	err = ftrace_set_filter(&listener->ops, function, strlen(function), true) ?:
	      register_ftrace_function(&listener->ops);
	if (err) {
		free_listener(listener);
		return err;
	}
	mutex_lock(&listeners_lock);
	list_add(&listener->link, &listeners);
	mutex_unlock(&listeners_lock);
	return 0;
}

int mlx4_unregister_event_notifier(struct mlx4_dev *dev, struct notifier_block *notifier)
{
	struct listener *listener;
	int err = -ENOENT;

	mutex_lock(&listeners_lock);
	list_for_each_entry(listener, &listeners, link) {
		if (listener->notifier != notifier)
			continue;
		list_del(&listener->link);
		/* This waits for calls that are under way. */
		err = unregister_ftrace_function(&listener->ops);
		free_listener(listener);
		break;
	}
	mutex_unlock(&listeners_lock);
	return err;
}

#endif
