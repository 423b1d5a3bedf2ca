// SPDX-License-Identifier: GPL-2.0
/* What a map and a hand-over need from the page allocator and the scheduler. */

#include <linux/gfp.h>
#include <linux/list.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "shim.h"

/*
 * The flags for a map's memory. A failure is counted and logged under a rate
 * limit, so the allocator need not warn too. After cm_pv_forbid_io() it must
 * fail rather than loop.
 */
static gfp_t map_flags(void)
{
	return GFP_KERNEL | __GFP_NOWARN | (current->flags & PF_MEMALLOC_NOIO ? __GFP_NORETRY : 0);
}

void *cm_pv_alloc_page(void)
{
	return (void *)__get_free_page(map_flags());
}

void cm_pv_free_page(void *page)
{
	free_page((unsigned long)page);
}

void *cm_pv_alloc_block(size_t size)
{
	return kvmalloc(size, map_flags());
}

void cm_pv_free_block(void *block)
{
	kvfree(block);
}

unsigned int cm_pv_forbid_io(void)
{
	return memalloc_noio_save();
}

void cm_pv_allow_io(unsigned int former)
{
	memalloc_noio_restore(former);
}

u64 cm_pv_available_memory(void)
{
	return (u64)si_mem_available() << PAGE_SHIFT;
}

/*
 * Turns caches into free memory by allocating that much and freeing it again,
 * and returns how much it got. Neither set of flags can start the OOM killer.
 */
u64 cm_pv_make_room(u64 bytes, bool try_hard)
{
	gfp_t gfp = GFP_KERNEL | __GFP_NOWARN | __GFP_NOMEMALLOC |
		    (try_hard ? __GFP_RETRY_MAYFAIL : __GFP_NORETRY);
	struct page *page, *next;
	LIST_HEAD(pages);
	u64 got;

	for (got = 0; got < bytes; got += PAGE_SIZE) {
		page = alloc_page(gfp);
		if (!page)
			break;
		list_add(&page->lru, &pages);
		cond_resched();
	}
	list_for_each_entry_safe(page, next, &pages, lru) {
		list_del(&page->lru);
		__free_page(page);
		cond_resched();
	}
	return got;
}

/* Whether a page can be had with no reclaim, and without the emergency reserves. */
bool cm_pv_has_free_page(void)
{
	struct page *page = alloc_page(GFP_NOWAIT | __GFP_NOWARN | __GFP_NOMEMALLOC);

	if (page)
		__free_page(page);
	return page;
}

/*
 * This is the only way to keep cm.c's GFP_KERNEL allocations from reclaiming and
 * from killing. It also opens the emergency reserves to them, so the caller must
 * stop when cm_pv_has_free_page() fails.
 */
unsigned int cm_pv_forbid_reclaim(void)
{
	return memalloc_noreclaim_save();
}

void cm_pv_allow_reclaim(unsigned int former)
{
	memalloc_noreclaim_restore(former);
}

void cm_pv_yield(void)
{
	cond_resched();
}

/* An idle sleep neither adds to the load nor counts as a hung task. */
void cm_pv_sleep(u32 milliseconds)
{
	schedule_timeout_idle(msecs_to_jiffies(milliseconds));
}
