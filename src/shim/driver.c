// SPDX-License-Identifier: GPL-2.0
/*
 * What mlx4_ib's private structures say about a device. Their layout is known
 * for one build of the driver, so nothing here or in tables.c may run on another.
 */

#include <linux/elf.h>
#include <linux/mlx4/device.h>
#include <rdma/ib_mad.h>

#include "mlx4_ib.h"
#include "private.h"

#define NT_GNU_BUILD_ID 3

static_assert(CM_PV_PORTS == MLX4_MAX_PORTS);
static_assert(sizeof(struct ib_mad) == CM_PV_MAD_SIZE);
static_assert(CM_PV_FUNCTIONS * sizeof(u64) == sizeof_field(struct mlx4_ib_demux_ctx, guid_cache));

static bool build_matches;

/* A loaded module keeps its build id only as an ELF note somewhere in its read-only data. */
bool cm_pv_check_build(const struct module *driver)
{
	static const struct {
		struct elf32_note header;
		char name[4];
		u8 id[sizeof((u8[]) { MLX4_IB_BUILD_ID })];
	} __packed note = {
		{ sizeof(note.name), sizeof(note.id), NT_GNU_BUILD_ID }, "GNU", { MLX4_IB_BUILD_ID }
	};

	WRITE_ONCE(build_matches, cm_pv_rodata_contains(driver, &note, sizeof(note)));
	return build_matches;
}

bool cm_pv_build_matches(void)
{
	return READ_ONCE(build_matches);
}

struct mlx4_dev *cm_pv_core_device(struct ib_device *ibdev)
{
	return to_mdev(ibdev)->dev;
}

bool cm_pv_role(struct ib_device *ibdev, struct cm_pv_role *role)
{
	struct mlx4_ib_sriov *sriov = &to_mdev(ibdev)->sriov;
	struct mlx4_dev *dev;

	if (!cm_pv_build_matches())
		return false;

	dev = cm_pv_core_device(ibdev);
	for (int port = 0; port < CM_PV_PORTS; port++)
		role->guid_caches[port] = (__force const u64 *)sriov->demux[port].guid_cache;
	role->is_master = mlx4_is_master(dev);
	role->is_slave = mlx4_is_slave(dev);
	role->is_running = sriov->cm_list.next && !READ_ONCE(sriov->is_going_down);
	role->num_ports = min(dev->caps.num_ports, CM_PV_PORTS);
	role->num_vfs = dev->persist->num_vfs;
	return true;
}

bool cm_pv_is_roce(struct ib_device *ibdev, u32 port)
{
	return cm_pv_core_device(ibdev)->caps.port_type[port] == MLX4_PORT_TYPE_ETH;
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
		if (cm_pv_is_roce(ibdev, port) &&
		    cm_pv_default_vlan(cm_pv_core_device(ibdev), port, slave, &vlan) &&
		    vlan != wc->vlan_id)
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

/* Interprets what mlx4_ib_send_to_wire() returned. */
enum cm_pv_fate cm_pv_fate_to_wire(struct ib_device *ibdev, u32 port, int err)
{
	if (err == -EAGAIN)
		return why_again(to_mdev(ibdev)->sriov.sqps[port - 1]);
	return err ? CM_PV_LOST_OTHERWISE : CM_PV_SENT;
}
