// SPDX-License-Identifier: GPL-2.0
/*
 * Devices with as much of an mlx4_ib_dev as cm.c and its replacement read,
 * probed and removed in the order that mlx4_ib keeps.
 */
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "standin.h"

static unsigned int probe_ms;
module_param(probe_ms, uint, 0644);
MODULE_PARM_DESC(probe_ms, "How long a master's probe pauses before it makes its queues");

static bool probe_fails;
module_param(probe_fails, bool, 0644);
MODULE_PARM_DESC(probe_fails, "Whether a master's probe then fails");

/* No larger than it must be, so that KASAN sees it mistaken for an mlx4 device. */
struct standin_foreign {
	struct ib_device ib_dev;
};

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	return 0;
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_FDR;
	attr->gid_tbl_len = 1;
	return 0;
}

static int query_gid(struct ib_device *ib, u32 port, int index, union ib_gid *gid)
{
	memset(gid, 0, sizeof(*gid));
	return 0;
}

/* The ports claim no capability, which keeps ib_mad, ib_cm and IPoIB away. */
static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *immutable)
{
	immutable->gid_tbl_len = 1;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, u32 port)
{
	return IB_LINK_LAYER_INFINIBAND;
}

/* ib_core shows a device to its clients only if it has every mandatory verb. */
static int no_verb(void)
{
	WARN_ONCE(1, "a verb was called on a stand-in device");
	return -EOPNOTSUPP;
}

static const struct ib_device_ops standin_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.query_port = query_port,
	.query_gid = query_gid,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.alloc_pd = (void *)no_verb,
	.dealloc_pd = (void *)no_verb,
	.create_qp = (void *)no_verb,
	.modify_qp = (void *)no_verb,
	.destroy_qp = (void *)no_verb,
	.post_send = (void *)no_verb,
	.post_recv = (void *)no_verb,
	.create_cq = (void *)no_verb,
	.destroy_cq = (void *)no_verb,
	.poll_cq = (void *)no_verb,
	.req_notify_cq = (void *)no_verb,
	.get_dma_mr = (void *)no_verb,
	.reg_user_mr = (void *)no_verb,
	.dereg_mr = (void *)no_verb,
	/* Without it, a device cannot move to another network namespace. */
	.disassociate_ucontext = (void *)no_verb,
};

static int register_device(struct ib_device *ib, enum rdma_driver_id driver, const char *prefix,
			   u32 index)
{
	char name[IB_DEVICE_NAME_MAX];

	snprintf(name, sizeof(name), "%s_%u", prefix, index);
	ib->node_type = RDMA_NODE_IB_CA;
	ib->phys_port_cnt = MLX4_MAX_PORTS;
	ib->num_comp_vectors = 1;
	ib_set_device_ops(ib, &standin_ops);
	ib->ops.driver_id = driver;
	return ib_register_device(ib, name, NULL);
}

/*
 * mlx4_ib's exit removes its own devices before it destroys cm.c's queue. It
 * cannot see ours, so each of them keeps it loaded instead.
 */
static struct module *get_driver(void)
{
	struct kobject *kobj = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, "mlx4_ib");
	struct module *driver;

	if (!kobj)
		return NULL;
	driver = container_of(kobj, struct module_kobject, kobj)->mod;
	if (!driver || driver->state != MODULE_STATE_LIVE || !try_module_get(driver))
		driver = NULL;
	kobject_put(kobj);
	return driver;
}

/* mlx4_ib exports nothing, but a kprobe that is never armed finds an address. */
static int find_hooks(struct standin_hooks *hooks)
{
	struct kprobe multiplex = { .symbol_name = "mlx4_ib:mlx4_ib_multiplex_cm_handler" };
	struct kprobe demux = { .symbol_name = "mlx4_ib:mlx4_ib_demux_cm_handler" };
	struct kprobe init = { .symbol_name = "mlx4_ib:mlx4_ib_cm_paravirt_init" };
	struct kprobe clean = { .symbol_name = "mlx4_ib:mlx4_ib_cm_paravirt_clean" };
	struct kprobe *probes[] = { &multiplex, &demux, &init, &clean };
	int err;

	for (int i = 0; i < ARRAY_SIZE(probes); i++)
		probes[i]->flags = KPROBE_FLAG_DISABLED;
	err = register_kprobes(probes, ARRAY_SIZE(probes));
	if (err)
		return err;
	hooks->multiplex = (void *)multiplex.addr;
	hooks->demux = (void *)demux.addr;
	hooks->init = (void *)init.addr;
	hooks->clean = (void *)clean.addr;
	unregister_kprobes(probes, ARRAY_SIZE(probes));
	return 0;
}

static void destroy_queues(struct mlx4_ib_dev *mlx4)
{
	for (int port = 0; port < MLX4_MAX_PORTS; port++) {
		struct mlx4_ib_demux_ctx *demux = &mlx4->sriov.demux[port];
		struct workqueue_struct *queues[] = { demux->ud_wq, demux->wi_wq, demux->wq };

		/* Like the driver, this leaves the pointers dangling. */
		for (int i = 0; i < ARRAY_SIZE(queues); i++)
			if (queues[i])
				destroy_workqueue(queues[i]);
	}
}

/*
 * The driver's have WQ_MEM_RECLAIM. The three threads for each port that this would
 * take change nothing that a test can see.
 */
static int create_queues(struct mlx4_ib_dev *mlx4)
{
	for (int port = 0; port < MLX4_MAX_PORTS; port++) {
		struct mlx4_ib_demux_ctx *demux = &mlx4->sriov.demux[port];

		demux->wq = alloc_ordered_workqueue("standin_t%d", 0, port + 1);
		demux->wi_wq = alloc_ordered_workqueue("standin_wi%d", 0, port + 1);
		demux->ud_wq = alloc_ordered_workqueue("standin_ud%d", 0, port + 1);
		if (!demux->wq || !demux->wi_wq || !demux->ud_wq)
			return -ENOMEM;
	}
	return 0;
}

/* As mlx4_ib_init_sriov(), which does not set is_going_down when it fails. */
static int init_sriov(struct standin_device *device, struct mlx4_ib_dev *mlx4)
{
	int err;

	if (!mlx4_is_mfunc(mlx4->dev))
		return 0;
	spin_lock_init(&mlx4->sriov.going_down_lock);
	device->hooks.init(mlx4);
	if (!mlx4_is_master(mlx4->dev))
		return 0;

	if (probe_ms)
		msleep(probe_ms);
	err = create_queues(mlx4) ?: probe_fails ? -EIO : 0;
	if (err) {
		destroy_queues(mlx4);
		device->hooks.clean(mlx4, -1);
	}
	return err;
}

static void close_sriov(struct standin_device *device, struct mlx4_ib_dev *mlx4)
{
	if (!mlx4_is_mfunc(mlx4->dev))
		return;
	scoped_guard(spinlock_irqsave, &mlx4->sriov.going_down_lock)
		mlx4->sriov.is_going_down = 1;
	if (mlx4_is_master(mlx4->dev)) {
		destroy_queues(mlx4);
		device->hooks.clean(mlx4, -1);
	}
}

static int probe_mlx4(struct standin_device *device, u32 index, u32 kind, int num_vfs)
{
	struct mlx4_ib_dev *mlx4;
	struct mlx4_dev *dev;
	int err;

	device->driver = get_driver();
	if (!device->driver)
		return -ENOPKG;
	err = find_hooks(&device->hooks);
	if (err)
		goto put_driver;
	err = -ENOMEM;
	dev = standin_alloc_core(kind, num_vfs);
	if (!dev)
		goto put_driver;
	mlx4 = ib_alloc_device(mlx4_ib_dev, ib_dev);
	if (!mlx4)
		goto free_core;
	mlx4->dev = dev;
	mlx4->num_ports = MLX4_MAX_PORTS;
	err = register_device(&mlx4->ib_dev, RDMA_DRIVER_MLX4, "mlx4", index);
	if (err)
		goto dealloc;

	err = init_sriov(device, mlx4);
	if (err)
		goto unregister;
	mlx4->ib_active = true;
	device->mlx4 = mlx4;
	device->ib = &mlx4->ib_dev;
	return 0;

unregister:
	ib_unregister_device(&mlx4->ib_dev);
dealloc:
	ib_dealloc_device(&mlx4->ib_dev);
free_core:
	standin_free_core(dev);
put_driver:
	module_put(device->driver);
	return err;
}

static int probe_foreign(struct standin_device *device, u32 index)
{
	struct standin_foreign *foreign = ib_alloc_device(standin_foreign, ib_dev);
	int err;

	if (!foreign)
		return -ENOMEM;
	err = register_device(&foreign->ib_dev, RDMA_DRIVER_MTHCA, "other", index);
	if (err)
		ib_dealloc_device(&foreign->ib_dev);
	else
		device->ib = &foreign->ib_dev;
	return err;
}

int standin_probe(struct standin_device *device, u32 index, u32 kind, u64 num_vfs)
{
	if (kind > STANDIN_OTHER_VENDOR || num_vfs > MLX4_MAX_NUM_VF)
		return -EINVAL;

	guard(rwsem_write)(&device->lock);
	if (device->ib)
		return -EEXIST;
	if (kind == STANDIN_OTHER_VENDOR)
		return probe_foreign(device, index);
	return probe_mlx4(device, index, kind, num_vfs);
}

int standin_remove(struct standin_device *device)
{
	struct mlx4_ib_dev *mlx4;
	struct mlx4_dev *dev;

	guard(rwsem_write)(&device->lock);
	if (!device->ib)
		return -ENODEV;
	mlx4 = device->mlx4;
	dev = mlx4 ? mlx4->dev : NULL;

	if (mlx4) {
		mlx4->ib_active = false;
		close_sriov(device, mlx4);
	}
	ib_unregister_device(device->ib);
	ib_dealloc_device(device->ib);
	if (dev) {
		standin_free_core(dev);
		module_put(device->driver);
	}
	device->ib = NULL;
	device->mlx4 = NULL;
	return 0;
}
