// SPDX-License-Identifier: GPL-2.0
/* Finds mlx4's devices, through what ib_core knows of any device. */

#include <rdma/ib_verbs.h>

#include "shim.h"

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
	return ib_register_client(&client);
}

void cm_pv_client_unregister(void)
{
	ib_unregister_client(&client);
}

/* A rename frees dev_name()'s string, but only overwrites this one. */
void cm_pv_device_name(struct ib_device *ibdev, char *name, size_t size)
{
	strscpy(name, ibdev->name, size);
}
