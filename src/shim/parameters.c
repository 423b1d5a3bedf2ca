// SPDX-License-Identifier: GPL-2.0
/* The module's parameters, whose values Rust holds. The kernel crate's would not show in sysfs. */

#include <linux/kstrtox.h>
#include <linux/moduleparam.h>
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

static const struct kernel_param_ops switch_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_switch,
	.get = get_switch,
};

module_param_cb(quota, &number_ops, (void *)CM_PV_QUOTA, 0644);
MODULE_PARM_DESC(quota, "Entries that each function may hold (1 to 16777216, default 65536)");

module_param_cb(min_hold, &number_ops, (void *)CM_PV_MIN_HOLD, 0644);
MODULE_PARM_DESC(min_hold, "Least seconds that an entry outlasts a message (1 to 1200, default 30)");

module_param_cb(debug, &switch_ops, (void *)CM_PV_DEBUG, 0644);
MODULE_PARM_DESC(debug, "Log each entry that is made or freed (default N)");
