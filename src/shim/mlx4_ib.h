/* SPDX-License-Identifier: GPL-2.0 */
/* In place of the driver's private header, which no headers package has. */
#ifndef MLX4_CM_PV_MLX4_IB_H
#define MLX4_CM_PV_MLX4_IB_H

#include <linux/mlx4/device.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

/* Generated from mlx4_ib.layout. */
#include <mlx4_ib_layout.h>

static inline struct mlx4_ib_dev *to_mdev(struct ib_device *ibdev)
{
	return container_of(ibdev, struct mlx4_ib_dev, ib_dev);
}

/* None of these is exported; the declarations only give their types. */
int mlx4_ib_multiplex_cm_handler(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad);
int mlx4_ib_demux_cm_handler(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad);
int mlx4_ib_send_to_slave(struct mlx4_ib_dev *dev, int slave, u32 port, enum ib_qp_type type,
			  struct ib_wc *wc, struct ib_grh *grh, struct ib_mad *mad);
int mlx4_ib_send_to_wire(struct mlx4_ib_dev *dev, int slave, u32 port, enum ib_qp_type type,
			 u16 pkey_index, u32 remote_qpn, u32 qkey, struct rdma_ah_attr *address,
			 u8 *source_mac, u16 vlan_id, struct ib_mad *mad);
int mlx4_ib_poll_cq(struct ib_cq *cq, int count, struct ib_wc *wc);
int mlx4_get_slave_from_resource_id(struct mlx4_dev *dev, unsigned int type, u64 id, int *slave);

#endif
