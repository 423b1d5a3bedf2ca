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

void cm_pv_copy_word(char *field, size_t size, const struct cm_pv_str *word)
{
	memcpy_and_pad(field, size, word->chars, min(word->len, size - 1), '\0');
}

/*
 * Rust cannot test the static keys of these tracepoints. It counts how many are
 * enabled instead, and prepares their arguments only if any is.
 */
int cm_pv_trace_enable(void)
{
	cm_pv_on_tracing(true);
	return 0;
}

void cm_pv_trace_disable(void)
{
	cm_pv_on_tracing(false);
}

void cm_pv_trace_translate(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad)
{
	trace_mlx4_cm_pv_translate(ibdev, mad);
}

void cm_pv_trace_drop(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		      struct cm_pv_str reason)
{
	trace_mlx4_cm_pv_drop(ibdev, mad, &reason);
}

void cm_pv_trace_state(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		       struct cm_pv_str old_state)
{
	trace_mlx4_cm_pv_state(ibdev, entry, &old_state);
}

void cm_pv_trace_free(struct ib_device *ibdev, const struct cm_pv_entry_trace *entry,
		      struct cm_pv_str reason)
{
	trace_mlx4_cm_pv_free(ibdev, entry, &reason);
}
