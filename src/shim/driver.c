// SPDX-License-Identifier: GPL-2.0
/* The only code that reads mlx4_ib's structures. */

#include <linux/delay.h>

#include "mlx4_ib.h"
#include "shim.h"

#define DRAIN_BATCH 256

/* glue.rs reads this many. */
static_assert(sizeof_field(struct mlx4_ib_demux_ctx, guid_cache) == 128 * sizeof(u64));

static struct mlx4_ib_sriov *to_sriov(struct ib_device *ibdev)
{
	return &to_mdev(ibdev)->sriov;
}

bool cm_pv_role(struct ib_device *ibdev, struct cm_pv_role *role)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);
	struct mlx4_dev *dev;

	if (!cm_pv_build_matches())
		return false;

	dev = cm_pv_core_device(ibdev);
	for (int port = 0; port < ARRAY_SIZE(role->guid_caches); port++)
		role->guid_caches[port] = sriov->demux[port].guid_cache;
	role->is_master = mlx4_is_master(dev);
	role->is_slave = mlx4_is_slave(dev);
	role->is_running = sriov->cm_list.next && !READ_ONCE(sriov->is_going_down);
	role->num_ports = min(dev->caps.num_ports, MLX4_MAX_PORTS);
	role->num_vfs = dev->persist->num_vfs;
	return true;
}

struct mlx4_dev *cm_pv_core_device(struct ib_device *ibdev)
{
	return to_mdev(ibdev)->dev;
}

u32 cm_pv_swap_next_id(struct ib_device *ibdev, u32 id)
{
	return xchg(&to_sriov(ibdev)->pv_id_next, id);
}

static bool awaits_rtu(const struct id_map_entry *entry)
{
#ifdef MLX4_IB_HAS_RTU_TIMEOUT
	return entry->rtu_timeout;
#else
	return false;
#endif
}

size_t cm_pv_read_entries(struct ib_device *ibdev, unsigned long from,
			  struct cm_pv_legacy *out, size_t room)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);
	struct id_map_entry *entry;
	unsigned long id;
	size_t count = 0;

	guard(spinlock)(&sriov->id_map_lock);
	xa_for_each_start(&sriov->pv_id_table, id, entry, from) {
		if (count == room)
			break;
		out[count++] = (struct cm_pv_legacy) {
			.id = id,
			.sl_cm_id = entry->sl_cm_id,
			.slave = entry->slave_id,
			.timer_runs = entry->scheduled_delete,
			.awaits_rtu = awaits_rtu(entry),
		};
	}
	return count;
}

size_t cm_pv_read_requests(struct ib_device *ibdev, unsigned long from,
			   struct cm_pv_legacy *out, size_t room)
{
	struct xarray *requests = &to_sriov(ibdev)->xa_rej_tmout;
	struct rej_tmout_entry *request;
	unsigned long id;
	size_t count = 0;

	xa_lock(requests);
	xa_for_each_start(requests, id, request, from) {
		if (count == room)
			break;
		out[count++] = (struct cm_pv_legacy) { .id = id, .slave = request->slave };
	}
	xa_unlock(requests);
	return count;
}

/*
 * The original clean requeues a record's work even while that work is freeing
 * the record. Requeue only what was still waiting, and leave it none.
 */
static void drain_requests(struct xarray *requests)
{
	struct rej_tmout_entry *request;
	unsigned int count = 0;
	unsigned long id;

	xa_lock(requests);
	xa_for_each(requests, id, request) {
		if (cancel_delayed_work(&request->timeout))
			queue_delayed_work(request->timeout.wq, &request->timeout, 0);
		if (++count % DRAIN_BATCH)
			continue;
		xa_unlock(requests);
		cond_resched();
		xa_lock(requests);
	}
	xa_unlock(requests);

	while (!xa_empty(requests))
		fsleep(USEC_PER_MSEC);
}

void cm_pv_empty_tables(struct ib_device *ibdev)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);

	drain_requests(&sriov->xa_rej_tmout);
	cm_pv_original_clean(ibdev, -1);
	/* It frees, but leaves here, an entry that a race displaced from its tree. */
	xa_destroy(&sriov->pv_id_table);
}
