// SPDX-License-Identifier: GPL-2.0
/*
 * Reaches mlx4_core without depending on it. A dependency would keep it loaded,
 * and reloading it is how operators change num_vfs.
 */

#include <linux/irqflags.h>
#include <linux/mlx4/cmd.h>
#include <linux/mlx4/driver.h>
#include <linux/static_call.h>

#include "mlx4_ib.h"
#include "private.h"

/* The first of the resource tracker's types. Firmware commands carry it, so it cannot change. */
#define RES_QP 0

/* These are called only for a device of mlx4_ib, which does keep mlx4_core loaded. */
DEFINE_STATIC_CALL_NULL(cm_pv_register, mlx4_register_event_notifier);
DEFINE_STATIC_CALL_NULL(cm_pv_unregister, mlx4_unregister_event_notifier);
DEFINE_STATIC_CALL_NULL(cm_pv_vlan, mlx4_get_slave_default_vlan);
DEFINE_STATIC_CALL_NULL(cm_pv_owner, mlx4_get_slave_from_resource_id);

static bool has_notifier, has_vlan, has_owner;

#ifdef CM_PV_OWN_EVENT_NOTIFIER
#define find_notifier_function(name) (name)
#else
#define find_notifier_function(name) cm_pv_find_function(#name)
#endif

/* Runs each time that mlx4_ib is loaded, since mlx4_core may have been reloaded too. */
void cm_pv_find_core_functions(void)
{
	void *add = find_notifier_function(mlx4_register_event_notifier);
	void *remove = find_notifier_function(mlx4_unregister_event_notifier);
	void *vlan = cm_pv_find_function("mlx4_get_slave_default_vlan");
	void *owner = cm_pv_find_function("mlx4_get_slave_from_resource_id");

	static_call_update(cm_pv_register, add);
	static_call_update(cm_pv_unregister, remove);
	static_call_update(cm_pv_vlan, vlan);
	static_call_update(cm_pv_owner, owner);
	has_notifier = add && remove;
	has_vlan = vlan;
	has_owner = owner;
}

int cm_pv_register_notifier(struct ib_device *ibdev, struct notifier_block *notifier)
{
	if (!has_notifier)
		return -EOPNOTSUPP;
	return static_call(cm_pv_register)(to_mdev(ibdev)->dev, notifier);
}

void cm_pv_unregister_notifier(struct ib_device *ibdev, struct notifier_block *notifier)
{
	static_call(cm_pv_unregister)(to_mdev(ibdev)->dev, notifier);
}

/* Whether the host has put the function in a VLAN, and which. */
bool cm_pv_default_vlan(struct ib_device *ibdev, int port, int slave, u16 *vlan)
{
	if (!has_vlan || !cm_pv_is_roce(ibdev, port))
		return false;
	return static_call(cm_pv_vlan)(to_mdev(ibdev)->dev, port, slave, vlan, NULL);
}

bool cm_pv_has_qp_lookup(void)
{
	return has_owner;
}

/* The function that holds a QP, or a negative errno. */
int cm_pv_qp_owner(struct ib_device *ibdev, u32 qpn)
{
	unsigned long flags = 0;
	int owner, err;

	if (!has_owner)
		return -EOPNOTSUPP;

	/* The card's interrupt takes the tracker's lock too. Under PREEMPT_RT that is a thread. */
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		local_irq_save(flags);
	err = static_call(cm_pv_owner)(to_mdev(ibdev)->dev, RES_QP, qpn, &owner);
	if (!IS_ENABLED(CONFIG_PREEMPT_RT))
		local_irq_restore(flags);
	return err ?: owner;
}
