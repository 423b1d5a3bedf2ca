// SPDX-License-Identifier: GPL-2.0
/*
 * For tests only: slows the PF mlx4_0, and counts how it serves its tunnels.
 *
 * The files are in mlx4_tunnel_meter in debugfs, and all can be written:
 *
 *   delay_ms           a tunnel's worker sleeps this long after each MAD
 *   hold_tunnels       while 1, no tunnel's worker gets going
 *   hold_wire          nor the wire's, so that its send ring fills
 *   PORT/N/served      the CM MADs that were taken from function N's tunnel
 *   PORT/N/longest     the most MADs of other functions that were served
 *                      between a completion in that tunnel and its next poll
 *
 * Kprobes do the counting. They cannot sleep, so the delays are in two of the
 * device's operations. Both come and go with the device.
 */

#include <linux/debugfs.h>
#include <linux/delay.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#define PORTS 2
#define FUNCTIONS 4

/* A port's tunnels are served from one ordered queue, so this needs no lock. */
struct tunnel {
	/* Known from the function's first MAD on. */
	struct work_struct *work;
	u32 served;
	u32 waited;
	u32 longest;
};

static struct tunnel tunnels[PORTS][FUNCTIONS];
static typeof(ib_post_recv) *driver_post_recv;
static typeof(ib_req_notify_cq) *driver_req_notify_cq;
static struct kprobe mad_probe, poll_probe;
static struct kprobe *probes[] = { &mad_probe, &poll_probe };
static u32 delay_ms;
static bool hold_tunnels;
static bool hold_wire;

static struct tunnel *current_tunnel(void)
{
	struct work_struct *work = current_work();
	int port, function;

	for (port = 0; work && port < PORTS; port++)
		for (function = 0; function < FUNCTIONS; function++)
			if (tunnels[port][function].work == work)
				return &tunnels[port][function];
	return NULL;
}

static int count_mad(struct kprobe *probe, struct pt_regs *regs)
{
	u32 port = regs_get_kernel_argument(regs, 1) - 1;
	u32 function = regs_get_kernel_argument(regs, 2);
	struct tunnel *sender, *other;

	if (port >= PORTS || function >= FUNCTIONS)
		return 0;
	sender = &tunnels[port][function];
	sender->work = current_work();
	sender->served++;

	/* A completion's interrupt queues the tunnel's work. */
	for (other = tunnels[port]; other < tunnels[port] + FUNCTIONS; other++) {
		if (other == sender || !other->work)
			continue;
		if (other->waited || work_pending(other->work))
			other->waited++;
		other->longest = max(other->longest, other->waited);
	}
	return 0;
}

/* Only the driver's own poll ends a wait: a worker that is turned away serves nothing. */
static int end_wait(struct kprobe *probe, struct pt_regs *regs)
{
	struct tunnel *tunnel = current_tunnel();

	if (tunnel)
		tunnel->waited = 0;
	return 0;
}

/* A tunnel's worker posts each MAD's buffer again when it has served the MAD. */
static int slow_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	u32 delay_us = READ_ONCE(delay_ms) * USEC_PER_MSEC;

	if (delay_us && current_tunnel())
		usleep_range(delay_us, delay_us + 100);
	return driver_post_recv(qp, wr, bad_wr);
}

static bool runs_in(const char *worker)
{
	struct work_struct *work = current_work();
	char name[KSYM_SYMBOL_LEN];

	if (!work)
		return false;
	sprint_symbol_no_offset(name, (unsigned long)work->func);
	return str_has_prefix(name, worker);
}

/* Both kinds of worker begin by arming their queue. */
static int held_req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	while ((READ_ONCE(hold_tunnels) && runs_in("mlx4_ib_tunnel_comp_worker")) ||
	       (READ_ONCE(hold_wire) && runs_in("mlx4_ib_sqp_comp_worker")))
		msleep(100);
	return driver_req_notify_cq(cq, flags);
}

static int add_device(struct ib_device *device)
{
	int error;

	if (strcmp(dev_name(&device->dev), "mlx4_0"))
		return -EOPNOTSUPP;

	mad_probe = (struct kprobe) {
		.symbol_name = "mlx4_ib:mlx4_ib_multiplex_cm_handler",
		.pre_handler = count_mad,
	};
	poll_probe = (struct kprobe) {
		.symbol_name = "mlx4_ib:mlx4_ib_poll_cq",
		.pre_handler = end_wait,
	};
	error = register_kprobes(probes, ARRAY_SIZE(probes));
	if (WARN_ON(error))
		return error;

	driver_post_recv = device->ops.post_recv;
	driver_req_notify_cq = device->ops.req_notify_cq;
	/* The driver's operations must be saved before a caller can come here. */
	smp_wmb();
	WRITE_ONCE(device->ops.post_recv, slow_post_recv);
	WRITE_ONCE(device->ops.req_notify_cq, held_req_notify_cq);
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	WRITE_ONCE(device->ops.post_recv, driver_post_recv);
	WRITE_ONCE(device->ops.req_notify_cq, driver_req_notify_cq);
	unregister_kprobes(probes, ARRAY_SIZE(probes));
	memset(tunnels, 0, sizeof(tunnels));
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static struct dentry *create_numbered(int number, struct dentry *parent)
{
	char name[12];

	snprintf(name, sizeof(name), "%d", number);
	return debugfs_create_dir(name, parent);
}

static void create_files(void)
{
	struct dentry *directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	int port, function;

	debugfs_create_u32("delay_ms", 0600, directory, &delay_ms);
	debugfs_create_bool("hold_tunnels", 0600, directory, &hold_tunnels);
	debugfs_create_bool("hold_wire", 0600, directory, &hold_wire);
	for (port = 0; port < PORTS; port++) {
		struct dentry *of_port = create_numbered(port + 1, directory);

		for (function = 0; function < FUNCTIONS; function++) {
			struct dentry *of_tunnel = create_numbered(function, of_port);
			struct tunnel *tunnel = &tunnels[port][function];

			debugfs_create_u32("served", 0600, of_tunnel, &tunnel->served);
			debugfs_create_u32("longest", 0600, of_tunnel, &tunnel->longest);
		}
	}
}

/* There is no exit, since a worker may be asleep in this module's code. */
static int __init tunnel_meter_init(void)
{
	int error = ib_register_client(&client);

	if (!error)
		create_files();
	return error;
}
module_init(tunnel_meter_init);

MODULE_DESCRIPTION("Slows mlx4_ib's tunnels and counts their MADs, for tests");
MODULE_LICENSE("GPL");
