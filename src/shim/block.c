// SPDX-License-Identifier: GPL-2.0
/* The memory of a map's blocks; see glue/block.rs. */

#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmstat.h>

#include "shim.h"

static bool fills_a_page(size_t size)
{
	return size > PAGE_SIZE / 2 && size <= PAGE_SIZE;
}

/* Like kmalloc()'s own large allocations, the page shows in SUnreclaim. */
static void account(struct page *page, long bytes)
{
	mod_node_page_state(page_pgdat(page), NR_SLAB_UNRECLAIMABLE_B, bytes);
}

/* A failure is counted and logged under a rate limit, so the allocator need not warn too. */
void *cm_pv_alloc_block(size_t size)
{
	struct page *page;

	if (!fills_a_page(size))
		return kvmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	page = alloc_page(GFP_KERNEL | __GFP_NOWARN);
	if (!page)
		return NULL;
	account(page, PAGE_SIZE);
	return page_address(page);
}

void cm_pv_free_block(void *block, size_t size)
{
	if (!fills_a_page(size)) {
		kvfree(block);
		return;
	}
	account(virt_to_page(block), -(long)PAGE_SIZE);
	free_page((unsigned long)block);
}
