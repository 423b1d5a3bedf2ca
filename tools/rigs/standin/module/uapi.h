/* SPDX-License-Identifier: GPL-2.0 */
/* /dev/mlx4_cm_standin. tools/rigs/standin/client/src/uapi.rs mirrors this file. */
#ifndef STANDIN_UAPI_H
#define STANDIN_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define STANDIN_DEVICES 8

enum standin_kind {
	STANDIN_MASTER,
	STANDIN_VIRTUAL_FUNCTION,
	STANDIN_NO_SRIOV,
	STANDIN_OTHER_VENDOR,
};

/* Each names the fields of struct standin_control that it uses. */
enum standin_command {
	STANDIN_PROBE,		/* device, index (the kind), value (the number of VFs) */
	STANDIN_REMOVE,		/* device */
	STANDIN_GET_NUM_VFS,	/* device; sets value */
	STANDIN_SET_GUID,	/* device, port, index (the function), value */
	STANDIN_GET_GUID,	/* device, port, index (the function); sets value */
	STANDIN_SET_PV_ID_NEXT,	/* device, value */
	STANDIN_SLAVE_SHUTDOWN,	/* device, index (the function) */
	STANDIN_SLAVE_INIT,	/* device, index (the function) */
	STANDIN_COUNT_C_ENTRIES, /* device; sets value */
	STANDIN_STALL,
	STANDIN_RESUME,
	STANDIN_CREATE_QPS,	/* device, index (the function), value (first << 32 | count) */
	STANDIN_DESTROY_QPS,	/* the same */
};

struct standin_control {
	__u32 command;
	__u32 device;
	__u32 port;
	__u32 index;
	__u64 value;
};

enum standin_operation {
	STANDIN_MULTIPLEX,
	STANDIN_DEMUX,
	STANDIN_DEMUX_ROCE,	/* passes no function pointer */
	STANDIN_NULL,		/* an empty function, to measure the timing itself */
};

struct standin_call {
	__u32 operation;
	__s32 port;
	__s32 function;
	__s32 status;
	__u64 nanoseconds;
	__u8 mad[256];
};

/* Who makes the calls of a batch. */
enum standin_caller {
	STANDIN_QUEUE,		/* the port's queue, as in the driver */
	STANDIN_STALLING_QUEUE,	/* the same, and they may run into the trap of STANDIN_STALL */
	STANDIN_SENDER,		/* the sender's own task, which no take-over waits for */
};

struct standin_batch {
	__u32 device;
	__u32 caller;
	__u64 count;
	__u64 calls;		/* struct standin_call *, updated in place */
};

struct standin_clock {
	__u64 now_ns;
	__u64 idle_us;		/* of CPU 0 */
};

#define STANDIN_IOC_CONTROL	_IOWR('m', 0xc0, struct standin_control)
#define STANDIN_IOC_BATCH	_IOW('m', 0xc1, struct standin_batch)
#define STANDIN_IOC_CLOCK	_IOR('m', 0xc2, struct standin_clock)

#endif
