// SPDX-License-Identifier: GPL-2.0
/*
 * Reaches other modules without depending on them. A dependency on mlx4_core
 * would keep it loaded, and reloading it is how operators change num_vfs.
 */

#include <linux/kasan.h>
#include <linux/kmod.h>
#include <linux/kprobes.h>
#include <linux/mlx4/cmd.h>
#include <linux/mlx4/driver.h>
#include <linux/module.h>
#include <linux/static_call.h>

#include "private.h"

/* These are called only for a device of mlx4_ib, which does keep mlx4_core loaded. */
DEFINE_STATIC_CALL_NULL(cm_pv_register, mlx4_register_event_notifier);
DEFINE_STATIC_CALL_NULL(cm_pv_unregister, mlx4_unregister_event_notifier);
DEFINE_STATIC_CALL_NULL(cm_pv_vlan, mlx4_get_slave_default_vlan);

static bool has_notifier, has_vlan;

/* symbol_get() refuses exports that are not GPL-only. A kprobe that is never armed does not. */
static void *find_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };
	void *address;

	if (register_kprobe(&probe))
		return NULL;
	address = probe.addr;
	unregister_kprobe(&probe);
	return address;
}

#ifdef CM_PV_OWN_EVENT_NOTIFIER
#define find_notifier_function(name) (name)
#else
#define find_notifier_function(name) find_function(#name)
#endif

/* Runs each time that mlx4_ib is patched, since mlx4_core may have been reloaded too. */
void cm_pv_find_core_functions(void)
{
	void *add = find_notifier_function(mlx4_register_event_notifier);
	void *remove = find_notifier_function(mlx4_unregister_event_notifier);
	void *vlan = find_function("mlx4_get_slave_default_vlan");

	static_call_update(cm_pv_register, add);
	static_call_update(cm_pv_unregister, remove);
	static_call_update(cm_pv_vlan, vlan);
	has_notifier = add && remove;
	has_vlan = vlan;
}

int cm_pv_register_notifier(struct mlx4_dev *dev, struct notifier_block *notifier)
{
	return has_notifier ? static_call(cm_pv_register)(dev, notifier) : -EOPNOTSUPP;
}

void cm_pv_unregister_notifier(struct mlx4_dev *dev, struct notifier_block *notifier)
{
	static_call(cm_pv_unregister)(dev, notifier);
}

/* Whether the host has put the function in a VLAN, and which. */
bool cm_pv_default_vlan(struct mlx4_dev *dev, int port, int slave, u16 *vlan)
{
	return has_vlan && static_call(cm_pv_vlan)(dev, port, slave, vlan, NULL);
}

/*
 * A DREQ for an unknown id that has no GRH goes to the physical function, and
 * only its ib_cm can answer it. insmod ignores the soft dependency.
 */
void cm_pv_load_ib_cm(void)
{
	if (!find_function("ib_send_cm_drep"))
		request_module("ib_cm");
}
MODULE_SOFTDEP("pre: ib_cm");

bool cm_pv_rodata_contains(const struct module *mod, const void *bytes, size_t len)
{
	size_t size;
	const u8 *rodata = module_rodata(mod, &size);
	bool found = false;

	/* The search stays in the mapping, but crosses the red zones between its variables. */
	kasan_disable_current();
	for (size_t at = 0; !found && at + len <= size; at++)
		found = rodata[at] == *(const u8 *)bytes && !memcmp(rodata + at, bytes, len);
	kasan_enable_current();
	return found;
}
