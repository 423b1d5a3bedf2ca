// SPDX-License-Identifier: GPL-2.0
/* The files under /sys/class/infiniband/<device>/cm_pv. Rust knows each by its path. */

#include <linux/kobject.h>
#include <linux/slab.h>
#include <rdma/ib_verbs.h>

#include "shim.h"

#define WHOLE_DEVICE (-1)

/* The directory of a device, or of one of its functions. */
struct cm_pv_node {
	struct kobject kobj;
	struct ib_device *ibdev;
	int function;
	/* For a device alone. */
	const char *state;
	struct kset *functions;
};

struct node_file {
	struct kobj_attribute attribute;
	const char *path;
};

static struct cm_pv_node *node_of(struct kobject *kobj)
{
	return container_of(kobj, struct cm_pv_node, kobj);
}

static const char *path_of(struct kobj_attribute *attribute)
{
	return container_of(attribute, struct node_file, attribute)->path;
}

static ssize_t file_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	struct cm_pv_node *node = node_of(kobj);
	u64 value;
	int err;

	err = cm_pv_read_file(node->ibdev, node->function, path_of(attribute), &value);
	return err ?: sysfs_emit(buf, "%llu\n", value);
}

static ssize_t file_store(struct kobject *kobj, struct kobj_attribute *attribute,
			  const char *buf, size_t count)
{
	struct cm_pv_node *node = node_of(kobj);

	return cm_pv_write_file(node->ibdev, node->function, path_of(attribute), buf) ?: count;
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attribute, char *buf)
{
	return sysfs_emit(buf, "%s\n", READ_ONCE(node_of(kobj)->state));
}

static struct kobj_attribute state_file = __ATTR_RO(state);

#define NODE_FILE(directory, name, mode) \
	(&(struct node_file) { __ATTR(name, mode, file_show, file_store), directory #name } \
	 .attribute.attr)

static struct attribute *entries_files[] = {
	NODE_FILE("entries/", req_sent, 0444),
	NODE_FILE("entries/", rep_rcvd, 0444),
	NODE_FILE("entries/", mra_sent, 0444),
	NODE_FILE("entries/", rep_sent, 0444),
	NODE_FILE("entries/", presumed, 0444),
	NODE_FILE("entries/", established, 0444),
	NODE_FILE("entries/", closing, 0444),
	NODE_FILE("entries/", sidr, 0444),
	NODE_FILE("entries/", inherited, 0444),
	NODE_FILE("entries/", total, 0444),
	NODE_FILE("entries/", peak, 0444),
	NULL
};

static struct attribute *counters_files[] = {
	NODE_FILE("counters/", multiplexed, 0444),
	NODE_FILE("counters/", demuxed, 0444),
	NODE_FILE("counters/", evicted, 0444),
	NODE_FILE("counters/", expired, 0444),
	NODE_FILE("counters/", reset, 0444),
	NODE_FILE("counters/", flushed, 0444),
	NULL
};

static struct attribute *drops_files[] = {
	NODE_FILE("drops/", malformed, 0444),
	NODE_FILE("drops/", unknown_id, 0444),
	NODE_FILE("drops/", unknown_gid, 0444),
	NODE_FILE("drops/", over_quota, 0444),
	NODE_FILE("drops/", no_memory, 0444),
	NULL
};

static struct attribute *device_files[] = {
	&state_file.attr,
	NODE_FILE("", requests, 0444),
	NULL
};

static struct attribute *function_files[] = {
	NODE_FILE("", quota, 0644),
	NODE_FILE("", flush, 0200),
	NULL
};

static const struct attribute_group entries_group = { .name = "entries", .attrs = entries_files };
static const struct attribute_group counters_group = {
	.name = "counters",
	.attrs = counters_files,
};

static const struct attribute_group drops_group = { .name = "drops", .attrs = drops_files };
static const struct attribute_group device_group = { .attrs = device_files };
static const struct attribute_group function_group = { .attrs = function_files };

static const struct attribute_group *device_groups[] = {
	&device_group, &entries_group, &counters_group, &drops_group, NULL
};

static const struct attribute_group *function_groups[] = {
	&function_group, &entries_group, &counters_group, &drops_group, NULL
};

static void node_release(struct kobject *kobj)
{
	kfree(node_of(kobj));
}

static const struct kobj_type device_type = {
	.release = node_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = device_groups,
};

static const struct kobj_type function_type = {
	.release = node_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = function_groups,
};

static struct cm_pv_node *node_alloc(struct ib_device *ibdev, int function,
				     const struct kobj_type *type)
{
	struct cm_pv_node *node = kzalloc_obj(*node);

	if (node) {
		kobject_init(&node->kobj, type);
		node->ibdev = ibdev;
		node->function = function;
	}
	return node;
}

struct cm_pv_node *cm_pv_node_add(struct ib_device *ibdev, const char *state)
{
	struct cm_pv_node *node = node_alloc(ibdev, WHOLE_DEVICE, &device_type);

	if (!node)
		return NULL;

	node->state = state;
	if (kobject_add(&node->kobj, &ibdev->dev.kobj, "cm_pv")) {
		kobject_put(&node->kobj);
		return NULL;
	}
	return node;
}

void cm_pv_node_set_state(struct cm_pv_node *node, const char *state)
{
	WRITE_ONCE(node->state, state);
}

static int add_function(struct cm_pv_node *device, int function)
{
	struct cm_pv_node *node = node_alloc(device->ibdev, function, &function_type);
	int err;

	if (!node)
		return -ENOMEM;

	node->kobj.kset = device->functions;
	err = kobject_add(&node->kobj, NULL, "%d", function);
	if (err)
		kobject_put(&node->kobj);
	return err;
}

int cm_pv_node_add_functions(struct cm_pv_node *node, u32 count)
{
	int err = 0;

	node->functions = kset_create_and_add("functions", NULL, &node->kobj);
	if (!node->functions)
		return -ENOMEM;

	for (u32 function = 0; function < count && !err; function++)
		err = add_function(node, function);
	if (err)
		cm_pv_node_remove_functions(node);
	return err;
}

void cm_pv_node_remove_functions(struct cm_pv_node *node)
{
	struct kobject *function, *next;

	if (!node->functions)
		return;

	list_for_each_entry_safe(function, next, &node->functions->list, entry) {
		kobject_del(function);
		kobject_put(function);
	}
	kset_unregister(node->functions);
	node->functions = NULL;
}

void cm_pv_node_remove(struct cm_pv_node *node)
{
	cm_pv_node_remove_functions(node);
	kobject_del(&node->kobj);
	kobject_put(&node->kobj);
}
