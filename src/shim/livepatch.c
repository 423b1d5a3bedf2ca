// SPDX-License-Identifier: GPL-2.0
/*
 * Redirects cm.c's four entry points and the two functions that send a MAD on,
 * and reaches the originals.
 *
 * Livepatch looks for the replacements themselves on each stack before it lets
 * the module go. So none may end in a tail call, which the barriers prevent.
 */

#include <linux/ftrace.h>
#include <linux/livepatch.h>
#include <linux/module.h>
#include <linux/static_call.h>
#include <rdma/ib_mad.h>
#include <asm/ibt.h>

#include "mlx4_ib.h"
#include "private.h"

/* "mlx4cmpv" */
#define CM_PV_STATE_ID 0x6d6c7834636d7076UL

/* The hooks convert between the two before they know the build. */
static_assert(offsetof(struct mlx4_ib_dev, ib_dev) == 0);

/* The originals need direct calls, since the code past a patch site has no landing pad for IBT. */
DEFINE_STATIC_CALL_NULL(cm_pv_multiplex, mlx4_ib_multiplex_cm_handler);
DEFINE_STATIC_CALL_NULL(cm_pv_demux, mlx4_ib_demux_cm_handler);
DEFINE_STATIC_CALL_NULL(cm_pv_init, mlx4_ib_cm_paravirt_init);
DEFINE_STATIC_CALL_NULL(cm_pv_clean, mlx4_ib_cm_paravirt_clean);

int cm_pv_original_multiplex(struct ib_device *ibdev, int port, int slave, struct ib_mad *mad)
{
	return static_call(cm_pv_multiplex)(ibdev, port, slave, mad);
}

int cm_pv_original_demux(struct ib_device *ibdev, int port, int *slave, struct ib_mad *mad)
{
	return static_call(cm_pv_demux)(ibdev, port, slave, mad);
}

void cm_pv_original_init(struct ib_device *ibdev)
{
	static_call(cm_pv_init)(to_mdev(ibdev));
}

void cm_pv_original_clean(struct ib_device *ibdev, int slave)
{
	static_call(cm_pv_clean)(to_mdev(ibdev), slave);
}

static void replace_init(struct mlx4_ib_dev *dev)
{
	cm_pv_on_init(&dev->ib_dev);
	barrier();
}

static void replace_clean(struct mlx4_ib_dev *dev, int slave)
{
	cm_pv_on_clean(&dev->ib_dev, slave);
	barrier();
}

/* The driver sends other classes of MAD the same way, and only the CM's may make us sleep. */
static bool __maybe_unused is_watched(const struct ib_mad *mad)
{
	return cm_pv_build_matches() && mad->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM;
}

#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
DEFINE_STATIC_CALL_NULL(cm_pv_to_slave, mlx4_ib_send_to_slave);

static int replace_send_to_slave(struct mlx4_ib_dev *dev, int slave, u32 port,
				 enum ib_qp_type dest_qpt, struct ib_wc *wc, struct ib_grh *grh,
				 struct ib_mad *mad)
{
	struct ib_device *ibdev = &dev->ib_dev;
	bool watched = is_watched(mad);
	int err;

	if (watched && cm_pv_is_roce(ibdev, port) &&
	    !cm_pv_on_roce_delivery(ibdev, port, slave, mad))
		return -EPERM;

	err = static_call(cm_pv_to_slave)(dev, slave, port, dest_qpt, wc, grh, mad);
	if (watched)
		cm_pv_on_fate(ibdev, port, slave, false, mad,
			      cm_pv_fate_to_slave(ibdev, slave, port, wc, err));
	barrier();
	return err;
}
#endif

#ifdef MLX4_IB_HAS_SEND_TO_WIRE
DEFINE_STATIC_CALL_NULL(cm_pv_to_wire, mlx4_ib_send_to_wire);

static int replace_send_to_wire(struct mlx4_ib_dev *dev, int slave, u32 port,
				enum ib_qp_type dest_qpt, u16 pkey_index, u32 remote_qpn, u32 qkey,
				struct rdma_ah_attr *attr, u8 *s_mac, u16 vlan_id,
				struct ib_mad *mad)
{
	struct ib_device *ibdev = &dev->ib_dev;
	int err = static_call(cm_pv_to_wire)(dev, slave, port, dest_qpt, pkey_index, remote_qpn,
					     qkey, attr, s_mac, vlan_id, mad);

	if (is_watched(mad))
		cm_pv_on_fate(ibdev, port, slave, true, mad, cm_pv_fate_to_wire(ibdev, port, err));
	barrier();
	return err;
}
#endif

struct klp_func cm_pv_funcs[] = {
	{ .old_name = "mlx4_ib_multiplex_cm_handler", .new_func = cm_pv_on_multiplex },
	{ .old_name = "mlx4_ib_demux_cm_handler", .new_func = cm_pv_on_demux },
	{ .old_name = "mlx4_ib_cm_paravirt_init", .new_func = replace_init },
	{ .old_name = "mlx4_ib_cm_paravirt_clean", .new_func = replace_clean },
#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
	{ .old_name = "mlx4_ib_send_to_slave", .new_func = replace_send_to_slave },
#endif
#ifdef MLX4_IB_HAS_SEND_TO_WIRE
	{ .old_name = "mlx4_ib_send_to_wire", .new_func = replace_send_to_wire },
#endif
	{ }
};

/* Where the function that a replacement stands for goes on, past the call that redirects it. */
static void *original_of(void *replacement)
{
	struct klp_func *func = cm_pv_funcs;

	while (func->new_func != replacement)
		func++;
	return func->old_func + ENDBR_INSN_SIZE + MCOUNT_INSN_SIZE;
}

static int pre_patch(struct klp_object *obj)
{
	static_call_update(cm_pv_multiplex, original_of(cm_pv_on_multiplex));
	static_call_update(cm_pv_demux, original_of(cm_pv_on_demux));
	static_call_update(cm_pv_init, original_of(replace_init));
	static_call_update(cm_pv_clean, original_of(replace_clean));
#ifdef MLX4_IB_HAS_SEND_TO_SLAVE
	static_call_update(cm_pv_to_slave, original_of(replace_send_to_slave));
#endif
#ifdef MLX4_IB_HAS_SEND_TO_WIRE
	static_call_update(cm_pv_to_wire, original_of(replace_send_to_wire));
#endif
	cm_pv_find_core_functions();

	if (cm_pv_check_build(obj->mod))
		return 0;

	pr_err("mlx4_ib is not the build that this module was made for, the C code keeps serving\n");
	/* An error refuses whichever module is loading, which must never be mlx4_ib. */
	return obj->mod->state == MODULE_STATE_COMING ? 0 : -ENOEXEC;
}

static void post_patch(struct klp_object *obj)
{
	cm_pv_on_patched();
}

static void pre_unpatch(struct klp_object *obj)
{
	cm_pv_on_unpatching();
}

static int pre_enable(struct klp_object *obj)
{
	return cm_pv_refuse_earlier_rivals();
}

static struct klp_func no_funcs[] = { { } };

static struct klp_object objs[] = {
	/* vmlinux is always loaded, so its callback runs once, when the patch is enabled. */
	{ .funcs = no_funcs, .callbacks.pre_patch = pre_enable },
	{
		.name = "mlx4_ib",
		.funcs = cm_pv_funcs,
		.callbacks = {
			.pre_patch = pre_patch,
			.post_patch = post_patch,
			.pre_unpatch = pre_unpatch,
		},
	},
	{ }
};

/*
 * A cumulative patch would displace this one with no callback, and every entry
 * would be lost. The kernel refuses one that does not know of this state.
 */
static struct klp_state states[] = {
	{ .id = CM_PV_STATE_ID, .version = 1 },
	{ }
};

struct klp_patch cm_pv_patch = {
	.mod = THIS_MODULE,
	.objs = objs,
	.states = states,
};

int cm_pv_patch_enable(void)
{
	return cm_pv_watch_for_rivals() ?: klp_enable_patch(&cm_pv_patch);
}

/* Undoes what is left of cm_pv_patch_enable() once it has failed, or the patch is disabled. */
void cm_pv_patch_forget(void)
{
	cm_pv_stop_watching_for_rivals();
}

MODULE_INFO(livepatch, "Y");
MODULE_VERSION(CM_PV_VERSION);
