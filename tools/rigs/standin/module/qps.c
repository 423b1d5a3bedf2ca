// SPDX-License-Identifier: GPL-2.0
/* The functions' QPs, kept in mlx4_core's resource tracker so that its own lookup finds them. */
#include <linux/rbtree.h>

#include "standin.h"

/* Generated, and needs what standin.h includes. */
#include <mlx4_core_layout.h>

/* The tracker leaves out the top bit of a number, which marks an XRC QP. */
#define QPN_MASK 0x7fffff

static struct mlx4_resource_tracker *to_tracker(struct mlx4_dev *dev)
{
	return &container_of(dev, struct mlx4_priv, dev)->mfunc.master.res_tracker;
}

static struct res_common *to_qp(const struct rb_node *node)
{
	return container_of(node, struct res_common, node);
}

static int compare_with_number(const void *number, const struct rb_node *node)
{
	return (int)*(const u64 *)number - (int)to_qp(node)->res_id;
}

static int compare(struct rb_node *new, const struct rb_node *node)
{
	return compare_with_number(&to_qp(new)->res_id, node);
}

void standin_init_qps(struct mlx4_dev *dev)
{
	spin_lock_init(&to_tracker(dev)->lock);
}

static int create_qp(struct mlx4_resource_tracker *tracker, int function, u32 qpn)
{
	struct res_common *qp = kzalloc_obj(*qp);
	bool exists;

	if (!qp)
		return -ENOMEM;
	qp->res_id = qpn & QPN_MASK;
	qp->owner = function;
	spin_lock_irq(&tracker->lock);
	exists = rb_find_add(&qp->node, &tracker->res_tree[RES_QP], compare);
	spin_unlock_irq(&tracker->lock);
	if (exists)
		kfree(qp);
	return exists ? -EADDRINUSE : 0;
}

static int destroy_qp(struct mlx4_resource_tracker *tracker, int function, u32 qpn)
{
	u64 number = qpn & QPN_MASK;
	struct rb_node *node;
	bool is_held;

	spin_lock_irq(&tracker->lock);
	node = rb_find(&number, &tracker->res_tree[RES_QP], compare_with_number);
	is_held = node && to_qp(node)->owner == function;
	if (is_held)
		rb_erase(node, &tracker->res_tree[RES_QP]);
	spin_unlock_irq(&tracker->lock);
	if (is_held)
		kfree(to_qp(node));
	return is_held ? 0 : -EADDRNOTAVAIL;
}

int standin_create_qps(struct mlx4_dev *dev, int function, u32 first, u32 count)
{
	int err = 0;

	for (u32 i = 0; i < count && !err; i++)
		err = create_qp(to_tracker(dev), function, first + i);
	return err;
}

int standin_destroy_qps(struct mlx4_dev *dev, int function, u32 first, u32 count)
{
	int err = 0;

	for (u32 i = 0; i < count && !err; i++) {
		err = destroy_qp(to_tracker(dev), function, first + i);
		cond_resched();
	}
	return err;
}

void standin_free_qps(struct mlx4_dev *dev)
{
	struct res_common *qp, *next;

	rbtree_postorder_for_each_entry_safe(qp, next, &to_tracker(dev)->res_tree[RES_QP], node)
		kfree(qp);
}
