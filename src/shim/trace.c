// SPDX-License-Identifier: GPL-2.0
/* The tracepoints and the log's rate limit, which Rust cannot define out of tree. */

#include <linux/ratelimit.h>

#define CREATE_TRACE_POINTS
#include "trace.h"

bool cm_pv_may_log(void)
{
	static DEFINE_RATELIMIT_STATE(limit, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

	return ___ratelimit(&limit, KBUILD_MODNAME);
}

/* Rust cannot test a static key of ours, so it is told when to bother calling. */
int cm_pv_trace_enable(void)
{
	cm_pv_on_tracing(true);
	return 0;
}

void cm_pv_trace_disable(void)
{
	cm_pv_on_tracing(false);
}

void cm_pv_trace_translate(struct ib_device *ibdev, const struct cm_pv_mad_trace *before,
			   const struct cm_pv_mad_trace *after, struct cm_pv_str message)
{
	trace_mlx4_cm_pv_translate(ibdev, before, after, &message);
}

void cm_pv_trace_drop(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		      struct cm_pv_str message, struct cm_pv_str reason)
{
	trace_mlx4_cm_pv_drop(ibdev, mad, &message, &reason);
}

void cm_pv_trace_state(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		       struct cm_pv_str old_state, struct cm_pv_str new_state)
{
	trace_mlx4_cm_pv_state(ibdev, entry, &old_state, &new_state);
}

void cm_pv_trace_free(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		      struct cm_pv_str state, struct cm_pv_str reason)
{
	trace_mlx4_cm_pv_free(ibdev, entry, &state, &reason);
}
