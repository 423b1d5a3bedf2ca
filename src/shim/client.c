// SPDX-License-Identifier: GPL-2.0
/* Finds mlx4's devices, through what ib_core knows of any device. */

#include <rdma/ib_verbs.h>

#include "private.h"

static_assert(CM_PV_DEVICE_NAME_SIZE == IB_DEVICE_NAME_MAX);

static int client_add(struct ib_device *ibdev)
{
	if (ibdev->ops.driver_id != RDMA_DRIVER_MLX4)
		return -EOPNOTSUPP;
	return cm_pv_on_device_added(ibdev);
}

static void client_remove(struct ib_device *ibdev, void *data)
{
	cm_pv_on_device_removed(ibdev);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
	.remove = client_remove,
	.no_kverbs_req = true,
};

int cm_pv_client_register(void)
{
	cm_pv_load_ib_cm();
	return ib_register_client(&client);
}

void cm_pv_client_unregister(void)
{
	ib_unregister_client(&client);
}

/* This keeps the device's memory, and unlike ib_device_try_get() does not delay its removal. */
void cm_pv_device_get(struct ib_device *ibdev)
{
	get_device(&ibdev->dev);
}

void cm_pv_device_put(struct ib_device *ibdev)
{
	put_device(&ibdev->dev);
}

/* A rename frees the string that dev_name() returns, but only overwrites this one. */
void cm_pv_device_name(struct ib_device *ibdev, char name[CM_PV_DEVICE_NAME_SIZE])
{
	strscpy(name, ibdev->name, CM_PV_DEVICE_NAME_SIZE);
}
