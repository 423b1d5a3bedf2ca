// SPDX-License-Identifier: GPL-2.0
/*
 * The directories under /sys/class/infiniband/<device>/cm_pv. Rust says which
 * text files there are, and knows each by its place in that list.
 */

#include <linux/kobject.h>
#include <linux/slab.h>
#include <linux/sysfs.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>

#include "shim.h"

/* The directory of a device, or of one of its functions. */
struct cm_pv_directory {
	struct kobject kobj;
	const void *context;
	int function;
	/* Only a device's has these. */
	struct kset *functions;
	struct delayed_work announcement;
};

struct text_file {
	struct attribute attribute;
	struct cm_pv_file description;
};

static struct text_file *files;
static size_t file_count;

int cm_pv_sysfs_init(size_t count)
{
	files = kcalloc(count, sizeof(*files), GFP_KERNEL);
	if (!files)
		return -ENOMEM;

	for (file_count = 0; file_count < count; file_count++) {
		struct text_file *file = &files[file_count];

		file->description = cm_pv_on_describe_file(file_count);
		sysfs_attr_init(&file->attribute);
		file->attribute.name = file->description.name;
		file->attribute.mode = file->description.mode;
	}
	return 0;
}

void cm_pv_sysfs_exit(void)
{
	kfree(files);
}

static struct cm_pv_directory *directory_of(struct kobject *kobj)
{
	return container_of(kobj, struct cm_pv_directory, kobj);
}

static size_t index_of(struct attribute *attribute)
{
	return container_of(attribute, struct text_file, attribute) - files;
}

static ssize_t text_show(struct kobject *kobj, struct attribute *attribute, char *text)
{
	struct cm_pv_directory *directory = directory_of(kobj);

	return cm_pv_on_show(directory->context, directory->function, index_of(attribute), text,
			     PAGE_SIZE - 1);
}

static ssize_t text_store(struct kobject *kobj, struct attribute *attribute, const char *text,
			  size_t len)
{
	struct cm_pv_directory *directory = directory_of(kobj);

	return cm_pv_on_store(directory->context, directory->function, index_of(attribute), text,
			      len) ?: len;
}

/* sysfs passes at most a page to each of these. */
static ssize_t saved_read(struct file *file, struct kobject *kobj,
			  const struct bin_attribute *attribute, char *bytes, loff_t offset,
			  size_t room)
{
	return cm_pv_on_read_saved(directory_of(kobj)->context, offset, bytes, room);
}

static ssize_t saved_write(struct file *file, struct kobject *kobj,
			   const struct bin_attribute *attribute, char *bytes, loff_t offset,
			   size_t len)
{
	return cm_pv_on_write_saved(directory_of(kobj)->context, bytes, len);
}

static const struct bin_attribute saved_file = __BIN_ATTR(saved, 0600, saved_read, saved_write, 0);

static void directory_release(struct kobject *kobj)
{
	kfree(directory_of(kobj));
}

static const struct sysfs_ops text_operations = {
	.show = text_show,
	.store = text_store,
};

static const struct kobj_type directory_type = {
	.release = directory_release,
	.sysfs_ops = &text_operations,
};

/* The first file of a folder makes the folder. All go when their kobject is deleted. */
static int add_file(struct kobject *kobj, struct text_file *file)
{
	struct attribute *attributes[] = { &file->attribute, NULL };
	const struct attribute_group group = {
		.name = file->description.folder,
		.attrs = attributes,
	};
	int err;

	if (!group.name[0])
		return sysfs_create_file(kobj, &file->attribute);

	err = sysfs_merge_group(kobj, &group);
	return err == -ENOENT ? sysfs_create_group(kobj, &group) : err;
}

static int add_files(struct cm_pv_directory *directory)
{
	bool is_device = directory->function == CM_PV_WHOLE_DEVICE;
	int err = is_device ? sysfs_create_bin_file(&directory->kobj, &saved_file) : 0;

	for (struct text_file *file = files; !err && file < files + file_count; file++)
		if (is_device ? file->description.in_device : file->description.in_function)
			err = add_file(&directory->kobj, file);
	return err;
}

/* Sends the uevent on which user space applies its settings. */
void cm_pv_directory_announce(struct cm_pv_directory *directory)
{
	struct kobject *device = directory->kobj.parent;
	char state[] = "CM_PV_STATE=attached";
	char *environment[2] = { state };

	/* ib_core silences a new device until all of its clients have added it. */
	if (device->uevent_suppress)
		queue_delayed_work(system_dfl_wq, &directory->announcement, 1);
	else
		kobject_uevent_env(device, KOBJ_CHANGE, environment);
}

static void announce_later(struct work_struct *work)
{
	cm_pv_directory_announce(container_of(work, struct cm_pv_directory, announcement.work));
}

static struct cm_pv_directory *directory_alloc(const void *context, int function)
{
	struct cm_pv_directory *directory = kzalloc_obj(*directory);

	if (directory) {
		kobject_init(&directory->kobj, &directory_type);
		INIT_DELAYED_WORK(&directory->announcement, announce_later);
		directory->context = context;
		directory->function = function;
	}
	return directory;
}

/* Waits for its files' readers and writers. */
void cm_pv_directory_remove(struct cm_pv_directory *directory)
{
	cancel_delayed_work_sync(&directory->announcement);
	cm_pv_directory_remove_functions(directory);
	/* A kobject_add() that failed has left the kset already, which must not happen twice. */
	if (directory->kobj.state_in_sysfs)
		kobject_del(&directory->kobj);
	kobject_put(&directory->kobj);
}

int cm_pv_directory_add(struct ib_device *ibdev, const void *context,
			struct cm_pv_directory **added)
{
	struct cm_pv_directory *directory = directory_alloc(context, CM_PV_WHOLE_DEVICE);
	int err;

	if (!directory)
		return -ENOMEM;

	err = kobject_add(&directory->kobj, &ibdev->dev.kobj, "cm_pv") ?: add_files(directory);
	if (err)
		cm_pv_directory_remove(directory);
	else
		*added = directory;
	return err;
}

static int add_function(struct cm_pv_directory *device, int function)
{
	struct cm_pv_directory *directory = directory_alloc(device->context, function);
	int err;

	if (!directory)
		return -ENOMEM;

	directory->kobj.kset = device->functions;
	err = kobject_add(&directory->kobj, NULL, "%d", function) ?: add_files(directory);
	if (err)
		cm_pv_directory_remove(directory);
	return err;
}

int cm_pv_directory_add_functions(struct cm_pv_directory *directory, u32 count)
{
	int err = 0;

	cm_pv_directory_remove_functions(directory);
	directory->functions = kset_create_and_add("functions", NULL, &directory->kobj);
	if (!directory->functions)
		return -ENOMEM;

	for (u32 function = 0; function < count && !err; function++) {
		err = add_function(directory, function);
		cond_resched();
	}
	if (err)
		cm_pv_directory_remove_functions(directory);
	return err;
}

void cm_pv_directory_remove_functions(struct cm_pv_directory *directory)
{
	struct kobject *function, *next;

	if (!directory->functions)
		return;

	list_for_each_entry_safe(function, next, &directory->functions->list, entry) {
		cm_pv_directory_remove(directory_of(function));
		cond_resched();
	}
	kset_unregister(directory->functions);
	directory->functions = NULL;
}
