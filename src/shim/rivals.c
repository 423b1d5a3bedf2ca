// SPDX-License-Identifier: GPL-2.0
/*
 * Other livepatches of the same functions. Livepatch stacks them and runs only
 * the newest. So ours would bypass an earlier one, and a later one would displace
 * ours and look for every connection in cm.c's tables, which are empty.
 */

#include <linux/livepatch.h>
#include <linux/module.h>

#include "private.h"

static bool is_ours_too(const struct klp_object *object, const struct klp_func *func)
{
	if (func->nop || !object->name || strcmp(object->name, "mlx4_ib"))
		return false;

	for (const struct klp_func *ours = cm_pv_funcs; ours->old_name; ours++)
		if (!strcmp(ours->old_name, func->old_name))
			return true;
	return false;
}

/*
 * Only for a callback of klp_enable_patch(). That holds livepatch's mutex, and
 * has just put our patch last on its list, whose head is not exported.
 */
int cm_pv_refuse_earlier_rivals(void)
{
	struct list_head *patches = cm_pv_patch.list.next;
	struct klp_object *object;
	struct klp_patch *patch;
	struct klp_func *func;

	list_for_each_entry(patch, patches, list) {
		if (patch == &cm_pv_patch)
			break;
		klp_for_each_object(patch, object) {
			klp_for_each_func(object, func) {
				if (!is_ours_too(object, func))
					continue;
				pr_err("livepatch %s already replaces %s; remove it first\n",
				       patch->mod->name, func->old_name);
				return -EBUSY;
			}
		}
	}
	return 0;
}

/*
 * Alone on a function's stack, ours has the list's head on both sides. Earlier
 * patches were refused, so any other that is there is on top of it.
 */
bool cm_pv_is_displaced(void)
{
	for (int i = 0; i < CM_PV_CM_FUNCS; i++) {
		const struct klp_func *func = &cm_pv_funcs[i];

		if (READ_ONCE(func->patched) &&
		    READ_ONCE(func->stack_node.next) != READ_ONCE(func->stack_node.prev))
			return true;
	}
	return false;
}

/*
 * Livepatch gives a patch no say in later ones, but a module's loading can be
 * refused. A patch names each function that it replaces, in a constant string.
 */
static int refuse_later_rival(const struct module *mod)
{
	for (int i = 0; i < CM_PV_CM_FUNCS; i++) {
		const char *name = cm_pv_funcs[i].old_name;

		if (cm_pv_rodata_contains(mod, name, strlen(name) + 1)) {
			pr_err("refusing livepatch %s, which replaces %s; unload this module first\n",
			       mod->name, name);
			return -EBUSY;
		}
	}
	return 0;
}

static int notify(struct notifier_block *notifier, unsigned long state, void *data)
{
	struct module *mod = data;

	if (mod == THIS_MODULE || !is_livepatch_module(mod) || !READ_ONCE(cm_pv_patch.enabled))
		return NOTIFY_DONE;

	if (state == MODULE_STATE_COMING)
		return notifier_from_errno(refuse_later_rival(mod));
	if (state == MODULE_STATE_LIVE && cm_pv_is_displaced())
		pr_err("displaced by another livepatch, which knows none of the connections\n");
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = notify };

int cm_pv_watch_for_rivals(void)
{
	return register_module_notifier(&notifier);
}

void cm_pv_stop_watching_for_rivals(void)
{
	unregister_module_notifier(&notifier);
}
