// SPDX-License-Identifier: GPL-2.0
/*
 * Passes MADs from user space to mlx4_ib's CM entry points, with no card. For
 * test guests only: it calls them through pointers, so it needs ibt=off.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/tick.h>
#include <linux/uaccess.h>

#include "standin.h"

static struct standin_device devices[STANDIN_DEVICES];

/* mlx4_ib calls the handlers on a master only. */
static int check_master(struct standin_device *device)
{
	if (!device->ib)
		return -ENODEV;
	return device->mlx4 && mlx4_is_master(device->mlx4->dev) ? 0 : -EOPNOTSUPP;
}

static int run_batch(struct standin_batch __user *argument)
{
	struct standin_device *device;
	struct standin_batch batch;

	if (copy_from_user(&batch, argument, sizeof(batch)))
		return -EFAULT;
	if (batch.device >= STANDIN_DEVICES)
		return -ENODEV;
	device = &devices[batch.device];

	guard(rwsem_read)(&device->lock);
	return check_master(device) ?: standin_run_batch(device, &batch);
}

static int access_guid(struct mlx4_ib_sriov *sriov, struct standin_control *control)
{
	__be64 *guid;

	if (control->port < 1 || control->port > MLX4_MAX_PORTS ||
	    control->index >= ARRAY_SIZE(sriov->demux[0].guid_cache))
		return -EINVAL;
	guid = &sriov->demux[control->port - 1].guid_cache[control->index];
	if (control->command == STANDIN_SET_GUID)
		WRITE_ONCE(*guid, cpu_to_be64(control->value));
	control->value = be64_to_cpu(READ_ONCE(*guid));
	return 0;
}

static u64 count_entries(struct mlx4_ib_sriov *sriov)
{
	struct list_head *entry;
	u64 count = 0;

	guard(spinlock)(&sriov->id_map_lock);
	list_for_each(entry, &sriov->cm_list)
		count++;
	return count;
}

static int control_master(struct standin_device *device, struct standin_control *control)
{
	struct mlx4_ib_sriov *sriov;
	struct mlx4_dev *dev;
	int err;

	guard(rwsem_read)(&device->lock);
	err = check_master(device);
	if (err)
		return err;
	sriov = &device->mlx4->sriov;
	dev = device->mlx4->dev;

	switch (control->command) {
	case STANDIN_GET_NUM_VFS:
		control->value = dev->persist->num_vfs;
		return 0;
	case STANDIN_SET_GUID:
	case STANDIN_GET_GUID:
		return access_guid(sriov, control);
	case STANDIN_SET_PV_ID_NEXT:
		WRITE_ONCE(sriov->pv_id_next, control->value);
		return 0;
	case STANDIN_SLAVE_SHUTDOWN:
		return standin_raise(dev, MLX4_DEV_EVENT_SLAVE_SHUTDOWN, control->index);
	case STANDIN_SLAVE_INIT:
		return standin_raise(dev, MLX4_DEV_EVENT_SLAVE_INIT, control->index);
	case STANDIN_COUNT_C_ENTRIES:
		control->value = count_entries(sriov);
		return 0;
	case STANDIN_CREATE_QPS:
		return standin_create_qps(dev, control->index, upper_32_bits(control->value),
					  lower_32_bits(control->value));
	case STANDIN_DESTROY_QPS:
		return standin_destroy_qps(dev, control->index, upper_32_bits(control->value),
					   lower_32_bits(control->value));
	default:
		return -EINVAL;
	}
}

static int run_control(struct standin_control __user *argument)
{
	struct standin_control control;
	struct standin_device *device;
	int err;

	if (copy_from_user(&control, argument, sizeof(control)))
		return -EFAULT;
	if (control.device >= STANDIN_DEVICES)
		return -ENODEV;
	device = &devices[control.device];

	switch (control.command) {
	case STANDIN_PROBE:
		return standin_probe(device, control.device, control.index, control.value);
	case STANDIN_REMOVE:
		return standin_remove(device);
	case STANDIN_STALL:
		return standin_stall();
	case STANDIN_RESUME:
		return standin_resume();
	default:
		err = control_master(device, &control);
		if (!err && copy_to_user(argument, &control, sizeof(control)))
			err = -EFAULT;
		return err;
	}
}

static int read_clock(struct standin_clock __user *argument)
{
	struct standin_clock clock = {
		.now_ns = ktime_get_ns(),
		.idle_us = get_cpu_idle_time_us(0, NULL),
	};

	return copy_to_user(argument, &clock, sizeof(clock)) ? -EFAULT : 0;
}

static long standin_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	switch (request) {
	case STANDIN_IOC_CONTROL:
		return run_control((void __user *)argument);
	case STANDIN_IOC_BATCH:
		return run_batch((void __user *)argument);
	case STANDIN_IOC_CLOCK:
		return read_clock((void __user *)argument);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations standin_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = standin_ioctl,
};

static struct miscdevice standin_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &standin_fops,
};

static int __init standin_init(void)
{
	for (int i = 0; i < STANDIN_DEVICES; i++)
		init_rwsem(&devices[i].lock);
	return misc_register(&standin_misc);
}
module_init(standin_init);

static void __exit standin_exit(void)
{
	misc_deregister(&standin_misc);
	standin_resume();
	for (int i = 0; i < STANDIN_DEVICES; i++)
		standin_remove(&devices[i]);
}
module_exit(standin_exit);

MODULE_DESCRIPTION("Stand-in mlx4 devices for testing CM paravirtualization");
MODULE_LICENSE("GPL");
