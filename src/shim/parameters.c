// SPDX-License-Identifier: GPL-2.0
/*
 * The files below /sys/module/mlx4_cm_pv, whose values Rust holds. The kernel
 * crate's parameters would not show there.
 */

#include <linux/kstrtox.h>
#include <linux/module.h>
#include <linux/sysfs.h>

#include "shim.h"

static enum cm_pv_parameter which(const struct kernel_param *param)
{
	return (uintptr_t)param->arg;
}

static int set_number(const char *text, const struct kernel_param *param)
{
	u32 value;

	return kstrtou32(text, 10, &value) ?: cm_pv_on_set_parameter(which(param), value);
}

static int set_quota(const char *text, const struct kernel_param *param)
{
	if (!sysfs_streq(text, "default"))
		return set_number(text, param);
	cm_pv_on_default_quota();
	return 0;
}

static int get_number(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%u\n", cm_pv_on_get_parameter(which(param)));
}

static int set_switch(const char *text, const struct kernel_param *param)
{
	bool value;

	return kstrtobool(text ?: "1", &value) ?: cm_pv_on_set_parameter(which(param), value);
}

static int get_switch(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%c\n", cm_pv_on_get_parameter(which(param)) ? 'Y' : 'N');
}

static const struct kernel_param_ops number_ops = {
	.set = set_number,
	.get = get_number,
};

static const struct kernel_param_ops quota_ops = {
	.set = set_quota,
	.get = get_number,
};

static const struct kernel_param_ops switch_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_switch,
	.get = get_switch,
};

module_param_cb(quota, &quota_ops, (void *)CM_PV_QUOTA, 0644);
MODULE_PARM_DESC(quota, "Entries that a function may hold (1 to 16777216, default above its QPs)");

module_param_cb(min_hold, &number_ops, (void *)CM_PV_MIN_HOLD, 0644);
MODULE_PARM_DESC(min_hold, "Least seconds that an entry outlasts a message (1 to 1200, default 30)");

module_param_cb(debug, &switch_ops, (void *)CM_PV_DEBUG, 0644);
MODULE_PARM_DESC(debug, "Log each entry that is made or freed (default N)");

static ssize_t enabled_show(const_module_attribute *attribute, struct module_kobject *module,
			    char *text)
{
	return sysfs_emit(text, "%d\n", cm_pv_on_is_enabled());
}

static ssize_t enabled_store(const_module_attribute *attribute, struct module_kobject *module,
			     const char *text, size_t len)
{
	bool enabled;

	return kstrtobool(text, &enabled) ?: cm_pv_on_set_enabled(enabled) ?: len;
}

static ssize_t quota_override_show(const_module_attribute *attribute,
				   struct module_kobject *module, char *text)
{
	u32 quota = cm_pv_on_quota_override();

	return quota ? sysfs_emit(text, "%u\n", quota) : sysfs_emit(text, "default\n");
}

/* The switch is no parameter, since those can be written before init and during exit. */
static struct module_attribute enabled_file = __ATTR_RW(enabled);
static struct module_attribute quota_override_file = __ATTR_RO(quota_override);
static struct attribute *files[] = { &enabled_file.attr, &quota_override_file.attr, NULL };
static const struct attribute_group file_group = { .attrs = files };

int cm_pv_module_files_add(void)
{
	return sysfs_create_group(&THIS_MODULE->mkobj.kobj, &file_group);
}

/* Waits for their readers and writers. */
void cm_pv_module_files_remove(void)
{
	sysfs_remove_group(&THIS_MODULE->mkobj.kobj, &file_group);
}
