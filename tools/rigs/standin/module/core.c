// SPDX-License-Identifier: GPL-2.0
/* The mlx4_core device beneath a stand-in, and the events that it raises. */
#include <linux/kprobes.h>
#include <linux/moduleparam.h>
#include <linux/notifier.h>

#include "standin.h"

/* Generated, and needs what standin.h includes. */
#include <mlx4_core_layout.h>

static unsigned int max_qps;
module_param(max_qps, uint, 0644);
MODULE_PARM_DESC(max_qps, "The QPs that a new master says a function may have");

struct standin_core {
	struct mlx4_priv priv;
	struct mlx4_dev_persistent persist;
};

static struct standin_core *to_core(struct mlx4_dev *dev)
{
	return container_of(dev, struct standin_core, priv.dev);
}

/* Events are raised with interrupts off, since mlx4_core reports an FLR from its handler. */
#ifdef MLX4_CORE_HAS_EVENT_NH

static void init_events(struct mlx4_priv *priv)
{
	ATOMIC_INIT_NOTIFIER_HEAD(&priv->event_nh);
}

static bool has_listener(struct mlx4_priv *priv)
{
	return rcu_access_pointer(priv->event_nh.head);
}

int standin_raise(struct mlx4_dev *dev, enum mlx4_dev_event event, int function)
{
	guard(irqsave)();
	guard(preempt)();
	atomic_notifier_call_chain(&to_core(dev)->priv.event_nh, event, &function);
	return 0;
}

#else

static void init_events(struct mlx4_priv *priv)
{
	INIT_LIST_HEAD(&priv->ctx_list);
	spin_lock_init(&priv->ctx_lock);
}

static bool has_listener(struct mlx4_priv *priv)
{
	return !list_empty(&priv->ctx_list);
}

int standin_raise(struct mlx4_dev *dev, enum mlx4_dev_event event, int function)
{
	void (*dispatch)(struct mlx4_dev *dev, enum mlx4_dev_event event, unsigned long parameter);
	struct kprobe probe = {
		.symbol_name = "mlx4_core:mlx4_dispatch_event",
		.flags = KPROBE_FLAG_DISABLED,
	};
	int err = register_kprobe(&probe);

	if (err)
		return err;
	dispatch = (void *)probe.addr;
	unregister_kprobe(&probe);

	guard(irqsave)();
	guard(preempt)();
	dispatch(dev, event, function);
	return 0;
}

#endif

struct mlx4_dev *standin_alloc_core(u32 kind, int num_vfs)
{
	struct standin_core *core = kvzalloc(sizeof(*core), GFP_KERNEL);
	struct mlx4_dev *dev;

	if (!core)
		return NULL;
	init_events(&core->priv);
	dev = &core->priv.dev;
	standin_init_qps(dev);
	dev->persist = &core->persist;
	dev->persist->dev = dev;
	dev->caps.num_ports = MLX4_MAX_PORTS;
	for (int port = 1; port <= MLX4_MAX_PORTS; port++) {
		dev->caps.port_type[port] = MLX4_PORT_TYPE_IB;
		dev->caps.port_mask[port] = MLX4_PORT_TYPE_IB;
	}
	if (kind == STANDIN_MASTER) {
		dev->flags = MLX4_FLAG_MASTER | MLX4_FLAG_SRIOV;
		dev->caps.sqp_demux = MLX4_MFUNC_MAX;
		dev->quotas.qp = max_qps;
		dev->num_slaves = MLX4_MFUNC_MAX;
		dev->persist->num_vfs = num_vfs;
	} else if (kind == STANDIN_VIRTUAL_FUNCTION) {
		dev->flags = MLX4_FLAG_SLAVE;
	}
	return dev;
}

void standin_free_core(struct mlx4_dev *dev)
{
	WARN(has_listener(&to_core(dev)->priv), "a notifier outlived its device");
	standin_free_qps(dev);
	kvfree(to_core(dev));
}
