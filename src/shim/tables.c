// SPDX-License-Identifier: GPL-2.0
/* Reads and empties the tables of mlx4_ib's cm.c, holding its spinlocks only briefly. */

#include <linux/slab.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "mlx4_ib.h"
#include "shim.h"

#ifdef MLX4_IB_HAS_RTU_TIMEOUT
#define TIMES_HANDSHAKES true
#else
#define TIMES_HANDSHAKES false
#endif

static bool awaits_rtu(const struct id_map_entry *entry)
{
#ifdef MLX4_IB_HAS_RTU_TIMEOUT
	return entry->rtu_timeout;
#else
	return false;
#endif
}

static struct mlx4_ib_sriov *to_sriov(struct ib_device *ibdev)
{
	return &to_mdev(ibdev)->sriov;
}

struct cm_pv_legacy_traits cm_pv_describe_legacy(void)
{
	return (struct cm_pv_legacy_traits) {
		.entry_size = kmalloc_size_roundup(sizeof(struct id_map_entry)),
		.request_size = kmalloc_size_roundup(sizeof(struct rej_tmout_entry)),
		.xarray_node_size = PAGE_SIZE / (PAGE_SIZE / sizeof(struct xa_node)),
		.times_handshakes = TIMES_HANDSHAKES,
	};
}

u32 cm_pv_next_id(struct ib_device *ibdev)
{
	return READ_ONCE(to_sriov(ibdev)->pv_id_next);
}

void cm_pv_set_next_id(struct ib_device *ibdev, u32 id)
{
	WRITE_ONCE(to_sriov(ibdev)->pv_id_next, id);
}

/* xas_for_each() steps within a node, where xa_for_each() would descend again for each item. */
size_t cm_pv_read_entries(struct ib_device *ibdev, u64 from, struct cm_pv_legacy *out,
			  size_t room)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);
	XA_STATE(cursor, &sriov->pv_id_table, from);
	struct id_map_entry *entry;
	size_t count = 0;

	spin_lock(&sriov->id_map_lock);
	xas_lock(&cursor);
	xas_for_each(&cursor, entry, U32_MAX) {
		if (count == room)
			break;
		out[count++] = (struct cm_pv_legacy) {
			.id = cursor.xa_index,
			.sl_cm_id = entry->sl_cm_id,
			.slave = entry->slave_id,
			.timer_runs = entry->scheduled_delete,
			.awaits_rtu = awaits_rtu(entry),
		};
	}
	xas_unlock(&cursor);
	spin_unlock(&sriov->id_map_lock);
	return count;
}

size_t cm_pv_read_requests(struct ib_device *ibdev, u64 from, struct cm_pv_legacy *out,
			   size_t room)
{
	XA_STATE(cursor, &to_sriov(ibdev)->xa_rej_tmout, from);
	struct rej_tmout_entry *request;
	size_t count = 0;

	xas_lock(&cursor);
	xas_for_each(&cursor, request, U32_MAX) {
		if (count == room)
			break;
		out[count++] = (struct cm_pv_legacy) {
			.id = cursor.xa_index,
			.slave = request->slave,
		};
	}
	xas_unlock(&cursor);
	return count;
}

/*
 * These two free a record by running its timer's work at once, so that cm.c
 * unlinks it in its own way. A timer that cannot be cancelled is doing just that.
 * None of cm.c's handlers may be running.
 *
 * cm.c's own clean will not do. It holds a spinlock for the whole table, and it
 * requeues a request record's work even while that work is freeing the record.
 */
void cm_pv_free_entry(struct ib_device *ibdev, u32 id)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);
	struct id_map_entry *entry;
	bool is_ours;

	spin_lock(&sriov->id_map_lock);
	entry = xa_load(&sriov->pv_id_table, id);
	is_ours = entry && (!entry->scheduled_delete || cancel_delayed_work(&entry->timeout));
	if (is_ours)
		entry->scheduled_delete = 1;
	spin_unlock(&sriov->id_map_lock);
	if (is_ours)
		entry->timeout.work.func(&entry->timeout.work);
}

void cm_pv_free_request(struct ib_device *ibdev, u32 id)
{
	struct xarray *requests = &to_sriov(ibdev)->xa_rej_tmout;
	struct rej_tmout_entry *request;
	bool is_ours;

	xa_lock(requests);
	request = xa_load(requests, id);
	is_ours = request && cancel_delayed_work(&request->timeout);
	xa_unlock(requests);
	if (is_ours)
		request->timeout.work.func(&request->timeout.work);
}
