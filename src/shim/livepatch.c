// SPDX-License-Identifier: GPL-2.0
/* Redirects mlx4_ib's four CM entry points, and reaches the originals. */

#include <linux/elf.h>
#include <linux/ftrace.h>
#include <linux/kasan.h>
#include <linux/livepatch.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/static_call.h>
#include <asm/ibt.h>

#include "mlx4_ib.h"
#include "shim.h"

/* mlx4_ib.h has set its own. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#define NT_GNU_BUILD_ID 3

/* "mlx4cmpv" */
#define CM_PV_STATE_ID 0x6d6c7834636d7076UL

/* The hooks convert between the two before they know the build. */
static_assert(offsetof(struct mlx4_ib_dev, ib_dev) == 0);

/* Direct calls, since the code past a patch site has no landing pad for IBT. */
DEFINE_STATIC_CALL_NULL(cm_pv_multiplex, mlx4_ib_multiplex_cm_handler);
DEFINE_STATIC_CALL_NULL(cm_pv_demux, mlx4_ib_demux_cm_handler);
DEFINE_STATIC_CALL_NULL(cm_pv_init, mlx4_ib_cm_paravirt_init);
DEFINE_STATIC_CALL_NULL(cm_pv_clean, mlx4_ib_cm_paravirt_clean);

static bool build_matches;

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

bool cm_pv_build_matches(void)
{
	return READ_ONCE(build_matches);
}

/*
 * Livepatch looks for these very functions on each stack before it lets the
 * module go, so the barriers keep them from ending in a tail call.
 */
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

enum { MULTIPLEX, DEMUX, INIT, CLEAN };

static struct klp_func funcs[] = {
	[MULTIPLEX] = {
		.old_name = "mlx4_ib_multiplex_cm_handler",
		.new_func = cm_pv_on_multiplex,
	},
	[DEMUX] = { .old_name = "mlx4_ib_demux_cm_handler", .new_func = cm_pv_on_demux },
	[INIT] = { .old_name = "mlx4_ib_cm_paravirt_init", .new_func = replace_init },
	[CLEAN] = { .old_name = "mlx4_ib_cm_paravirt_clean", .new_func = replace_clean },
	{ }
};

static void *past_patch_site(int func)
{
	return funcs[func].old_func + ENDBR_INSN_SIZE + MCOUNT_INSN_SIZE;
}

/* A module keeps its build id only as a note somewhere in its read-only data. */
static bool is_expected_build(const struct module *mod)
{
	static const u8 id[] = { MLX4_IB_BUILD_ID };
	size_t size;
	const void *rodata = module_rodata(mod, &size);
	const struct {
		struct elf32_note header;
		char name[4];
	} note = { { sizeof(note.name), sizeof(id), NT_GNU_BUILD_ID }, "GNU" };
	const size_t length = sizeof(note) + sizeof(id);
	bool found = false;

	/* The search stays in the mapping, but crosses the red zones between its variables. */
	kasan_disable_current();
	for (size_t at = 0; !found && at + length <= size; at += sizeof(u32))
		found = !memcmp(rodata + at, &note, sizeof(note)) &&
			!memcmp(rodata + at + sizeof(note), id, sizeof(id));
	kasan_enable_current();
	return found;
}

static int pre_patch(struct klp_object *obj)
{
	static_call_update(cm_pv_multiplex, past_patch_site(MULTIPLEX));
	static_call_update(cm_pv_demux, past_patch_site(DEMUX));
	static_call_update(cm_pv_init, past_patch_site(INIT));
	static_call_update(cm_pv_clean, past_patch_site(CLEAN));

	WRITE_ONCE(build_matches, is_expected_build(obj->mod));
	if (build_matches)
		return 0;

	pr_err("mlx4_ib is not the build that this module was made for, the C code keeps serving\n");
	/* An error refuses whichever module is loading, which must never be mlx4_ib. */
	return obj->mod->state == MODULE_STATE_COMING ? 0 : -ENOEXEC;
}

/* The handlers are locked out meanwhile, so reclaim must not wait for storage over RDMA. */
static void hand_over(void (*step)(void))
{
	unsigned int flags = memalloc_noio_save();

	step();
	memalloc_noio_restore(flags);
}

static void post_patch(struct klp_object *obj)
{
	hand_over(cm_pv_on_patched);
}

static void pre_unpatch(struct klp_object *obj)
{
	hand_over(cm_pv_on_unpatching);
}

static struct klp_object objs[] = {
	{
		.name = "mlx4_ib",
		.funcs = funcs,
		.callbacks = {
			.pre_patch = pre_patch,
			.post_patch = post_patch,
			.pre_unpatch = pre_unpatch,
		},
	},
	{ }
};

/* A cumulative patch would displace this one with no callback; a state makes it wait its turn. */
static struct klp_state states[] = {
	{ .id = CM_PV_STATE_ID, .version = 1 },
	{ }
};

static struct klp_patch patch = {
	.mod = THIS_MODULE,
	.objs = objs,
	.states = states,
};

int cm_pv_patch_enable(void)
{
	return klp_enable_patch(&patch);
}

MODULE_INFO(livepatch, "Y");
MODULE_VERSION(CM_PV_VERSION);
