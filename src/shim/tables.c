// SPDX-License-Identifier: GPL-2.0
/* Reads and empties the tables of mlx4_ib's cm.c, holding its spinlocks for a batch at a time. */

#include <linux/delay.h>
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

u32 cm_pv_swap_next_id(struct ib_device *ibdev, u32 id)
{
	return xchg(&to_sriov(ibdev)->pv_id_next, id);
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
 * In both tables, an item whose timer cannot be cancelled is about to be freed
 * by that timer's work, and is left to it. Each function returns how many it freed.
 */
static size_t free_entries(struct mlx4_ib_sriov *sriov, size_t most)
{
	struct id_map_entry *entry, *next;
	size_t freed = 0;

	spin_lock(&sriov->id_map_lock);
	/* The work copes with an entry that is not in this tree, so it can go all at once. */
	sriov->sl_id_map = RB_ROOT;
	list_for_each_entry_safe(entry, next, &sriov->cm_list, list) {
		if (!most--)
			break;
		if (entry->scheduled_delete && !cancel_delayed_work(&entry->timeout))
			continue;
		xa_erase(&sriov->pv_id_table, entry->pv_cm_id);
		list_del(&entry->list);
		kfree(entry);
		freed++;
	}
	spin_unlock(&sriov->id_map_lock);
	return freed;
}

static size_t free_requests(struct xarray *requests, size_t most)
{
	struct rej_tmout_entry *request;
	unsigned long id;
	size_t freed = 0;

	xa_lock(requests);
	xa_for_each(requests, id, request) {
		if (!most--)
			break;
		if (!cancel_delayed_work(&request->timeout))
			continue;
		__xa_erase(requests, id);
		kfree(request);
		freed++;
	}
	xa_unlock(requests);
	return freed;
}

/*
 * Frees a batch from each table, and says whether anything is left. None of
 * cm.c's handlers may be running.
 *
 * cm.c's own clean will not do. It holds a spinlock for the whole table, and it
 * requeues a request record's work even while that work is freeing the record.
 */
bool cm_pv_free_some(struct ib_device *ibdev, size_t most)
{
	struct mlx4_ib_sriov *sriov = to_sriov(ibdev);
	size_t freed = free_entries(sriov, most) + free_requests(&sriov->xa_rej_tmout, most);

	if (list_empty(&sriov->cm_list) && xa_empty(&sriov->xa_rej_tmout))
		return false;
	if (!freed)
		fsleep(USEC_PER_MSEC);
	return true;
}
