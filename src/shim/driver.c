// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the loading and unloading of mlx4_ib. The shim knows the layout of one
 * build of it, and must read no private structure of any other.
 */

#include <linux/elf.h>
#include <linux/kasan.h>
#include <linux/kmod.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "mlx4_ib.h"
#include "private.h"

#define DRIVER_NAME "mlx4_ib"
#define NT_GNU_BUILD_ID 3

/*
 * Gives a function's ftrace site, which is also a place to call it directly. The
 * kernel exports no other way to look up a name than a kprobe that is never armed.
 */
void *cm_pv_find_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };
	void *address;

	if (register_kprobe(&probe))
		return NULL;
	address = probe.addr;
	unregister_kprobe(&probe);
	return address;
}

/* A loaded module keeps its build id only as an ELF note somewhere in its read-only data. */
static bool is_our_build(const struct module *driver)
{
	static const struct {
		struct elf32_note header;
		char name[4];
		u8 id[sizeof((u8[]) { MLX4_IB_BUILD_ID })];
	} __packed note = {
		{ sizeof(note.name), sizeof(note.id), NT_GNU_BUILD_ID }, "GNU", { MLX4_IB_BUILD_ID }
	};
	size_t size;
	const u8 *rodata = module_rodata(driver, &size);
	bool found = false;

	/* The search stays in the mapping, but crosses the red zones between its variables. */
	kasan_disable_current();
	for (size_t at = 0; !found && at + sizeof(note) <= size; at++)
		found = rodata[at] == sizeof(note.name) &&
			!memcmp(rodata + at, &note, sizeof(note));
	kasan_enable_current();
	return found;
}

static enum cm_pv_driver examine(const struct module *driver)
{
	if (READ_ONCE(driver->state) == MODULE_STATE_GOING)
		return CM_PV_DRIVER_ABSENT;
	if (!is_our_build(driver))
		return CM_PV_DRIVER_WRONG_BUILD;

	cm_pv_find_core_functions();
	if (!cm_pv_find_hooked_functions() && !cm_pv_find_tunnel_functions())
		return CM_PV_DRIVER_READY;

	/* A kprobe cannot be set in a module that has begun to leave. */
	if (READ_ONCE(driver->state) == MODULE_STATE_GOING)
		return CM_PV_DRIVER_ABSENT;
	return CM_PV_DRIVER_UNREACHABLE;
}

/*
 * Looks for mlx4_ib and for the functions that the module needs. A module's
 * memory stays for as long as its kobject has a reference.
 */
enum cm_pv_driver cm_pv_find_driver(void)
{
	struct kobject *kobj = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, DRIVER_NAME);
	enum cm_pv_driver found;

	if (!kobj)
		return CM_PV_DRIVER_ABSENT;
	found = examine(container_of(kobj, struct module_kobject, kobj)->mod);
	kobject_put(kobj);
	return found;
}

/*
 * A module that is COMING has no kobject yet. The lookup is made at its first
 * device instead, or when it is LIVE if it has none.
 */
static int notify(struct notifier_block *notifier, unsigned long state, void *data)
{
	const struct module *mod = data;

	if (strcmp(mod->name, DRIVER_NAME))
		return NOTIFY_DONE;
	if (state == MODULE_STATE_LIVE)
		cm_pv_on_driver_loaded();
	else if (state == MODULE_STATE_GOING)
		cm_pv_on_driver_unloaded();
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = notify };

int cm_pv_watch_driver(void)
{
	return register_module_notifier(&notifier);
}

void cm_pv_stop_watching_driver(void)
{
	unregister_module_notifier(&notifier);
}

/*
 * A DREQ for an unknown id that has no GRH goes to the physical function, and
 * only its ib_cm can answer it. insmod ignores the soft dependency.
 */
void cm_pv_load_ib_cm(void)
{
	if (!cm_pv_find_function("ib_send_cm_drep"))
		request_module("ib_cm");
}
MODULE_SOFTDEP("pre: ib_cm");
MODULE_VERSION(CM_PV_VERSION);
