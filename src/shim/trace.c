// SPDX-License-Identifier: GPL-2.0
/* The tracepoints, the log's rate limit and its warning, which Rust cannot define out of tree. */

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

void cm_pv_warn_once(struct cm_pv_str what)
{
	WARN_ONCE(true, KBUILD_MODNAME ": %.*s\n", (int)what.len, what.chars);
}

/* Rust cannot test these static keys itself, and prepares an event only if it is enabled. */
bool cm_pv_traces_translate(void)
{
	return trace_mlx4_cm_pv_translate_enabled();
}

bool cm_pv_traces_state(void)
{
	return trace_mlx4_cm_pv_state_enabled();
}

bool cm_pv_traces_free(void)
{
	return trace_mlx4_cm_pv_free_enabled();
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
