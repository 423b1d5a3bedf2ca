/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM mlx4_cm_pv

#if !defined(MLX4_CM_PV_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define MLX4_CM_PV_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

#include "shim.h"

/* Strings are plain arrays, which bpftrace and tracefs's filters take as they are. */
#define CM_PV_WORD_SIZE 16
#define CM_PV_ADDRESS_SIZE 48

#define cm_pv_assign_word(field, word) \
	cm_pv_copy_word(__entry->field, sizeof(__entry->field), word)

void cm_pv_copy_word(char *field, size_t size, const struct cm_pv_str *word);

TRACE_EVENT(mlx4_cm_pv_translate,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad),
	TP_ARGS(ibdev, mad),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, message, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, old_local_id)
			 __field(u32, old_remote_id)
			 __field(u32, local_id)
			 __field(u32, remote_id)
			 __field(bool, outbound)
			 __field(int, port)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		       cm_pv_assign_word(message, &mad->message);
		       __entry->function = mad->function;
		       __entry->old_local_id = mad->old_local_id;
		       __entry->old_remote_id = mad->old_remote_id;
		       __entry->local_id = mad->local_id;
		       __entry->remote_id = mad->remote_id;
		       __entry->outbound = mad->outbound;
		       __entry->port = mad->port;),
	TP_printk("%s %s %s function=%d local=0x%08x->0x%08x remote=0x%08x->0x%08x port=%d",
		  __entry->device, __entry->outbound ? "outbound" : "inbound", __entry->message,
		  __entry->function, __entry->old_local_id, __entry->local_id,
		  __entry->old_remote_id, __entry->remote_id, __entry->port)
);

TRACE_EVENT(mlx4_cm_pv_drop,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_mad_trace *mad,
		 const struct cm_pv_str *reason),
	TP_ARGS(ibdev, mad, reason),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, message, CM_PV_WORD_SIZE)
			 __array(char, reason, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, local_id)
			 __field(u32, remote_id)
			 __field(u16, attribute)
			 __field(bool, outbound)
			 __field(int, port)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		       cm_pv_assign_word(message, &mad->message);
		       cm_pv_assign_word(reason, reason);
		       __entry->function = mad->function;
		       __entry->local_id = mad->local_id;
		       __entry->remote_id = mad->remote_id;
		       __entry->attribute = mad->attribute;
		       __entry->outbound = mad->outbound;
		       __entry->port = mad->port;),
	TP_printk("%s %s %s function=%d attribute=0x%04x local=0x%08x remote=0x%08x reason=%s port=%d",
		  __entry->device, __entry->outbound ? "outbound" : "inbound", __entry->message,
		  __entry->function, __entry->attribute, __entry->local_id, __entry->remote_id,
		  __entry->reason, __entry->port)
);

TRACE_EVENT(mlx4_cm_pv_state,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_entry_trace *view,
		 const struct cm_pv_str *old_state),
	TP_ARGS(ibdev, view, old_state),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, old_state, CM_PV_WORD_SIZE)
			 __array(char, new_state, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, sl_cm_id)
			 __field(u32, pv_cm_id)
			 __array(char, peer, CM_PV_ADDRESS_SIZE)
			 __array(char, service, CM_PV_WORD_SIZE)
			 __array(char, opened_by, CM_PV_WORD_SIZE)
			 __field(int, port)
			 __field(int, age)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		       cm_pv_assign_word(old_state, old_state);
		       cm_pv_assign_word(new_state, &view->state);
		       __entry->function = view->function;
		       __entry->sl_cm_id = view->sl_cm_id;
		       __entry->pv_cm_id = view->pv_cm_id;
		       cm_pv_assign_word(peer, &view->peer);
		       cm_pv_assign_word(service, &view->service);
		       cm_pv_assign_word(opened_by, &view->opened_by);
		       __entry->port = view->port;
		       __entry->age = view->age;),
	TP_printk("%s function=%d sl_cm_id=0x%08x pv_cm_id=0x%08x state=%s->%s peer=%s service=%s opened_by=%s port=%d age=%d",
		  __entry->device, __entry->function, __entry->sl_cm_id, __entry->pv_cm_id,
		  __entry->old_state, __entry->new_state, __entry->peer, __entry->service,
		  __entry->opened_by, __entry->port, __entry->age)
);

TRACE_EVENT(mlx4_cm_pv_free,
	TP_PROTO(struct ib_device *ibdev, const struct cm_pv_entry_trace *view,
		 const struct cm_pv_str *reason),
	TP_ARGS(ibdev, view, reason),
	TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			 __array(char, state, CM_PV_WORD_SIZE)
			 __array(char, reason, CM_PV_WORD_SIZE)
			 __field(int, function)
			 __field(u32, sl_cm_id)
			 __field(u32, pv_cm_id)
			 __array(char, peer, CM_PV_ADDRESS_SIZE)
			 __array(char, service, CM_PV_WORD_SIZE)
			 __array(char, opened_by, CM_PV_WORD_SIZE)
			 __field(int, port)
			 __field(int, age)),
	TP_fast_assign(strscpy(__entry->device, ibdev->name, IB_DEVICE_NAME_MAX);
		       cm_pv_assign_word(state, &view->state);
		       cm_pv_assign_word(reason, reason);
		       __entry->function = view->function;
		       __entry->sl_cm_id = view->sl_cm_id;
		       __entry->pv_cm_id = view->pv_cm_id;
		       cm_pv_assign_word(peer, &view->peer);
		       cm_pv_assign_word(service, &view->service);
		       cm_pv_assign_word(opened_by, &view->opened_by);
		       __entry->port = view->port;
		       __entry->age = view->age;),
	TP_printk("%s function=%d sl_cm_id=0x%08x pv_cm_id=0x%08x state=%s reason=%s peer=%s service=%s opened_by=%s port=%d age=%d",
		  __entry->device, __entry->function, __entry->sl_cm_id, __entry->pv_cm_id,
		  __entry->state, __entry->reason, __entry->peer, __entry->service,
		  __entry->opened_by, __entry->port, __entry->age)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH shim
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
