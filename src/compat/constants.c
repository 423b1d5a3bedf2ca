// SPDX-License-Identifier: GPL-2.0
/* Values that depend on the kernel's configuration. crates.mk turns them into Rust. */

#include <linux/gfp.h>
#include <linux/kbuild.h>
#include <linux/mutex.h>

static_assert(__alignof__(struct mutex) <= sizeof(u64));

static void __used constants(void)
{
	DEFINE(CONFIG_HZ, CONFIG_HZ);
	DEFINE(GFP_KERNEL, GFP_KERNEL);
	DEFINE(__GFP_NOWARN, __GFP_NOWARN);
	DEFINE(HAS_LOCKDEP, IS_ENABLED(CONFIG_DEBUG_LOCK_ALLOC));
	DEFINE(MUTEX_SIZE, sizeof(struct mutex));
	DEFINE(LOCK_CLASS_KEY_SIZE, sizeof(struct lock_class_key));
}
