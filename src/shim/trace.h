/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM mlx4_cm_pv

#if !defined(MLX4_CM_PV_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define MLX4_CM_PV_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

#include "shim.h"

/* Plain arrays, which bpftrace and tracefs's filters take as they are. */
#define CM_PV_WORD_SIZE 16

#define cm_pv_assign_word(field, word) \
	snprintf(__entry->field, CM_PV_WORD_SIZE, "%.*s", (int)(word)->len, (word)->chars)

int cm_pv_trace_enable(void);
void cm_pv_trace_disable(void);

TRACE_EVENT_FN(mlx4_cm_pv_translate,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_mad_trace *before,
		 const struct cm_pv_mad_trace *after, const struct cm_pv_str *message),
	TP_ARGS(ibdev, before, after, message),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, message, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, old_local_id)
			 __field(u32, old_remote_id)
			 __field(u32, local_id)
			 __field(u32, remote_id)
			 __field(bool, outbound)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name);
		       cm_pv_assign_word(message, message);
		       __entry->function = after->function;
		       __entry->old_local_id = before->local_id;
		       __entry->old_remote_id = before->remote_id;
		       __entry->local_id = after->local_id;
		       __entry->remote_id = after->remote_id;
		       __entry->outbound = after->outbound;),
	TP_printk("%s %s %s function=%d local=0x%08x->0x%08x remote=0x%08x->0x%08x",
		  __entry->device, __entry->outbound ? "outbound" : "inbound", __entry->message,
		  __entry->function, __entry->old_local_id, __entry->local_id,
		  __entry->old_remote_id, __entry->remote_id),
	cm_pv_trace_enable, cm_pv_trace_disable
);

TRACE_EVENT_FN(mlx4_cm_pv_drop,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		 const struct cm_pv_str *message, const struct cm_pv_str *reason),
	TP_ARGS(ibdev, mad, message, reason),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, message, CM_PV_WORD_SIZE)
			 __array(char, reason, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, local_id)
			 __field(u32, remote_id)
			 __field(u16, attribute)
			 __field(bool, outbound)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name);
		       cm_pv_assign_word(message, message);
		       cm_pv_assign_word(reason, reason);
		       __entry->function = mad->function;
		       __entry->local_id = mad->local_id;
		       __entry->remote_id = mad->remote_id;
		       __entry->attribute = mad->attribute;
		       __entry->outbound = mad->outbound;),
	TP_printk("%s %s %s function=%d attribute=0x%04x local=0x%08x remote=0x%08x reason=%s",
		  __entry->device, __entry->outbound ? "outbound" : "inbound", __entry->message,
		  __entry->function, __entry->attribute, __entry->local_id, __entry->remote_id,
		  __entry->reason),
	cm_pv_trace_enable, cm_pv_trace_disable
);

TRACE_EVENT_FN(mlx4_cm_pv_state,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_entry_trace *ids,
		 const struct cm_pv_str *old_state, const struct cm_pv_str *new_state),
	TP_ARGS(ibdev, ids, old_state, new_state),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, old_state, CM_PV_WORD_SIZE)
			 __array(char, new_state, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, sl_cm_id)
			 __field(u32, pv_cm_id)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name);
		       cm_pv_assign_word(old_state, old_state);
		       cm_pv_assign_word(new_state, new_state);
		       __entry->function = ids->function;
		       __entry->sl_cm_id = ids->sl_cm_id;
		       __entry->pv_cm_id = ids->pv_cm_id;),
	TP_printk("%s function=%d sl_cm_id=0x%08x pv_cm_id=0x%08x state=%s->%s",
		  __entry->device, __entry->function, __entry->sl_cm_id, __entry->pv_cm_id,
		  __entry->old_state, __entry->new_state),
	cm_pv_trace_enable, cm_pv_trace_disable
);

TRACE_EVENT_FN(mlx4_cm_pv_free,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_entry_trace *ids,
		 const struct cm_pv_str *state, const struct cm_pv_str *reason),
	TP_ARGS(ibdev, ids, state, reason),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, state, CM_PV_WORD_SIZE)
			 __array(char, reason, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, sl_cm_id)
			 __field(u32, pv_cm_id)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name);
		       cm_pv_assign_word(state, state);
		       cm_pv_assign_word(reason, reason);
		       __entry->function = ids->function;
		       __entry->sl_cm_id = ids->sl_cm_id;
		       __entry->pv_cm_id = ids->pv_cm_id;),
	TP_printk("%s function=%d sl_cm_id=0x%08x pv_cm_id=0x%08x state=%s reason=%s",
		  __entry->device, __entry->function, __entry->sl_cm_id, __entry->pv_cm_id,
		  __entry->state, __entry->reason),
	cm_pv_trace_enable, cm_pv_trace_disable
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH shim
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
