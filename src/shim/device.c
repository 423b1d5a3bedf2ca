// SPDX-License-Identifier: GPL-2.0
/* What mlx4_ib's private structures say about a device. */

#include <linux/mlx4/device.h>
#include <rdma/ib_mad.h>

#include "mlx4_ib.h"
#include "private.h"

static_assert(CM_PV_PORTS == MLX4_MAX_PORTS);
static_assert(sizeof(struct ib_mad) == CM_PV_MAD_SIZE);
static_assert(CM_PV_FUNCTIONS * sizeof(u64) == sizeof_field(struct mlx4_ib_demux_ctx, guid_cache));

struct cm_pv_description cm_pv_describe(struct ib_device *ibdev)
{
	struct mlx4_ib_dev *mlx4 = to_mdev(ibdev);
	struct cm_pv_description description = {
		.num_vfs = mlx4->dev->persist->num_vfs,
		.max_qps = mlx4->dev->quotas.qp,
		.num_ports = min(mlx4->num_ports, CM_PV_PORTS),
		.is_master = mlx4_is_master(mlx4->dev),
		.is_slave = mlx4_is_slave(mlx4->dev),
	};

	for (int port = 0; port < CM_PV_PORTS; port++)
		description.guids[port] = (__force const u64 *)mlx4->sriov.demux[port].guid_cache;
	return description;
}

/*
 * The driver registers a device, sets up cm.c's tables and the work queues, and
 * then sets ib_active. Removal clears that, and so does a fatal error of the card.
 */
enum cm_pv_stage cm_pv_stage(struct ib_device *ibdev)
{
	struct mlx4_ib_dev *mlx4 = to_mdev(ibdev);

	if (READ_ONCE(mlx4->sriov.is_going_down) ||
	    READ_ONCE(mlx4->dev->persist->state) & MLX4_DEVICE_STATE_INTERNAL_ERROR)
		return CM_PV_STAGE_ENDED;
	return READ_ONCE(mlx4->sriov.cm_list.next) ? CM_PV_STAGE_STARTED : CM_PV_STAGE_NEW;
}

bool cm_pv_is_roce(struct ib_device *ibdev, u32 port)
{
	return to_mdev(ibdev)->dev->caps.port_type[port] == MLX4_PORT_TYPE_ETH;
}

/* The driver returns -EAGAIN both when a queue pair is not active and when its ring is full. */
static enum cm_pv_fate why_again(const struct mlx4_ib_demux_pv_ctx *context)
{
	bool is_active = context && READ_ONCE(context->state) == DEMUX_PV_STATE_ACTIVE;

	return is_active ? CM_PV_RING_FULL : CM_PV_TUNNEL_DOWN;
}

/* Interprets what mlx4_ib_send_to_slave() returned. */
enum cm_pv_fate cm_pv_fate_to_slave(struct ib_device *ibdev, int slave, u32 port,
				    const struct ib_wc *wc, int err)
{
	u16 vlan;

	switch (err) {
	case 0:
		/* It also returns 0 when it drops a MAD from outside the function's VLAN. */
		if (cm_pv_default_vlan(ibdev, port, slave, &vlan) && vlan != wc->vlan_id)
			return CM_PV_WRONG_VLAN;
		return CM_PV_SENT;
	case -EAGAIN:
		return why_again(to_mdev(ibdev)->sriov.demux[port - 1].tun[slave]);
	case -EINVAL:
		return CM_PV_WRONG_PKEY;
	default:
		return CM_PV_LOST_OTHERWISE;
	}
}

/* Interprets an error of mlx4_ib_send_to_wire(). */
enum cm_pv_fate cm_pv_fate_to_wire(struct ib_device *ibdev, u32 port, int err)
{
	if (err == -EAGAIN)
		return why_again(to_mdev(ibdev)->sriov.sqps[port - 1]);
	return CM_PV_LOST_OTHERWISE;
}
