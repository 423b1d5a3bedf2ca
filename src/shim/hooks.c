// SPDX-License-Identifier: GPL-2.0
/*
 * The functions of mlx4_ib that the module replaces, and the way to each original.
 * A vendor cannot livepatch these while they are hooked, so the list is short.
 */

#include <linux/ftrace.h>
#include <linux/module.h>
#include <linux/static_call.h>
#include <rdma/ib_mad.h>

#include "mlx4_ib.h"
#include "private.h"

/* The originals need direct calls, since the code past a hook has no landing pad for IBT. */
DEFINE_STATIC_CALL_NULL(cm_pv_multiplex, mlx4_ib_multiplex_cm_handler);
DEFINE_STATIC_CALL_NULL(cm_pv_demux, mlx4_ib_demux_cm_handler);

int cm_pv_original_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad)
{
	return static_call(cm_pv_multiplex)(ibdev, port, slave, mad);
}

int cm_pv_original_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad)
{
	return static_call(cm_pv_demux)(ibdev, port, slave, mad);
}

static int replace_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad)
{
	return cm_pv_leave(cm_pv_on_multiplex(ibdev, port, slave, mad));
}

static int replace_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad)
{
	return cm_pv_leave(cm_pv_on_demux(ibdev, port, slave, mad));
}

/* The driver sends other classes of MAD the same way, and only the CM's may make us sleep. */
static bool __maybe_unused is_cm(const struct ib_mad *mad)
{
	return mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM;
}

#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
#define AND_SEND_TO_SLAVE ",mlx4_ib_send_to_slave"
DEFINE_STATIC_CALL_NULL(cm_pv_to_slave, mlx4_ib_send_to_slave);

/* The driver has already dropped a RoCE MAD whose header is neither IPv4 nor IPv6. */
static bool may_deliver_roce(struct ib_device *ibdev, int slave, u32 port, const struct ib_grh *grh,
			     struct ib_mad *mad)
{
	const union rdma_network_hdr *header = (const void *)grh;
	bool is_ipv4 = ib_get_rdma_header_version(header) == 4;
	union ib_gid source, destination;

	ib_get_gids_from_rdma_hdr(header, is_ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6, &source,
				  &destination);
	return cm_pv_on_roce_delivery(ibdev, port, slave, mad, source.raw);
}

static int replace_send_to_slave(struct mlx4_ib_dev *dev, int slave, u32 port,
				 enum ib_qp_type dest_qpt, struct ib_wc *wc, struct ib_grh *grh,
				 struct ib_mad *mad)
{
	struct ib_device *ibdev = &dev->ib_dev;
	enum cm_pv_fate fate;
	int err;

	if (is_cm(mad) && cm_pv_is_roce(ibdev, port) && grh &&
	    !may_deliver_roce(ibdev, slave, port, grh, mad))
		return cm_pv_leave(-EPERM);

	err = static_call(cm_pv_to_slave)(dev, slave, port, dest_qpt, wc, grh, mad);
	fate = is_cm(mad) ? cm_pv_fate_to_slave(ibdev, slave, port, wc, err) : CM_PV_SENT;
	if (fate != CM_PV_SENT)
		cm_pv_on_loss(ibdev, port, slave, false, mad, fate);
	return cm_pv_leave(err);
}
#else
#define AND_SEND_TO_SLAVE ""
#endif

#ifdef MLX4_IB_HAS_SEND_TO_WIRE
#define AND_SEND_TO_WIRE ",mlx4_ib_send_to_wire"
DEFINE_STATIC_CALL_NULL(cm_pv_to_wire, mlx4_ib_send_to_wire);

static int replace_send_to_wire(struct mlx4_ib_dev *dev, int slave, u32 port,
				enum ib_qp_type dest_qpt, u16 pkey_index, u32 remote_qpn, u32 qkey,
				struct rdma_ah_attr *attr, u8 *s_mac, u16 vlan_id,
				struct ib_mad *mad)
{
	struct ib_device *ibdev = &dev->ib_dev;
	int err = static_call(cm_pv_to_wire)(dev, slave, port, dest_qpt, pkey_index, remote_qpn,
					     qkey, attr, s_mac, vlan_id, mad);

	if (err && is_cm(mad))
		cm_pv_on_loss(ibdev, port, slave, true, mad, cm_pv_fate_to_wire(ibdev, port, err));
	return cm_pv_leave(err);
}
#else
#define AND_SEND_TO_WIRE ""
#endif

struct cm_pv_hook cm_pv_hooks[] = {
	{ "mlx4_ib_multiplex_cm_handler", replace_multiplex },
	{ "mlx4_ib_demux_cm_handler", replace_demux },
#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
	{ "mlx4_ib_send_to_slave", replace_send_to_slave },
#endif
#ifdef MLX4_IB_HAS_SEND_TO_WIRE
	{ "mlx4_ib_send_to_wire", replace_send_to_wire },
#endif
	{ }
};

/* From this, 'mlx4-cm-pv check' tells of a conflict before the module is loaded. */
MODULE_INFO(hooks, "mlx4_ib_multiplex_cm_handler,mlx4_ib_demux_cm_handler"
		   AND_SEND_TO_SLAVE AND_SEND_TO_WIRE);

/* Where the function that a replacement stands for goes on, past the call that redirects it. */
static void *original_of(void *replacement)
{
	struct cm_pv_hook *hook = cm_pv_hooks;

	while (hook->replacement != replacement)
		hook++;
	return (void *)hook->site + MCOUNT_INSN_SIZE;
}

/* Must run each time that mlx4_ib is loaded, while nothing is hooked. */
int cm_pv_find_hooked_functions(void)
{
	for (struct cm_pv_hook *hook = cm_pv_hooks; hook->name; hook++) {
		hook->site = (unsigned long)cm_pv_find_function(hook->name);
		if (!hook->site)
			return -ENOENT;
	}
	static_call_update(cm_pv_multiplex, original_of(replace_multiplex));
	static_call_update(cm_pv_demux, original_of(replace_demux));
#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
	static_call_update(cm_pv_to_slave, original_of(replace_send_to_slave));
#endif
#ifdef MLX4_IB_HAS_SEND_TO_WIRE
	static_call_update(cm_pv_to_wire, original_of(replace_send_to_wire));
#endif
	return 0;
}
