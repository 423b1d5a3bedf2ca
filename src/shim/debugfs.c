// SPDX-License-Identifier: GPL-2.0
/*
 * The listings in debugfs. The kernel crate's files are rendered whole, which
 * would take a gigabyte for millions of entries, so these are seq_files that
 * Rust fills a page of the map at a time.
 *
 * An open file must not keep the module loaded, or a paused reader would block
 * an upgrade. Once a file is removed debugfs fails its reads without calling us,
 * but it still looks up ->release() when the file is closed. So the operations
 * have no owner, live on the heap, and release with a function of the kernel's.
 */

#include <linux/debugfs.h>
#include <linux/kmemleak.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "shim.h"

struct reader {
	enum cm_pv_listing listing;
	u32 opened_at;
};

static const char * const names[] = {
	[CM_PV_ENTRIES] = "entries",
	[CM_PV_FAILURES] = "failures",
};

static struct dentry *directory;
static struct dentry *files[ARRAY_SIZE(names)];
static const struct file_operations *operations;

static void *listing_start(struct seq_file *file, loff_t *position)
{
	struct reader *reader = file->private;
	int found = cm_pv_on_listing_seek(reader->listing, reader->opened_at, (u64 *)position);

	if (found < 0)
		return ERR_PTR(found);
	return found ? SEQ_START_TOKEN : NULL;
}

static void *listing_next(struct seq_file *file, void *token, loff_t *position)
{
	++*position;
	return listing_start(file, position);
}

static void listing_stop(struct seq_file *file, void *token)
{
}

static int listing_show(struct seq_file *file, void *token)
{
	struct reader *reader = file->private;

	return cm_pv_on_listing_show(reader->listing, file->index, file);
}

void cm_pv_listing_write(struct seq_file *file, struct cm_pv_str text)
{
	seq_write(file, text.chars, text.len);
}

static const struct seq_operations listing_steps = {
	.start = listing_start,
	.next = listing_next,
	.stop = listing_stop,
	.show = listing_show,
};

static int listing_open(struct inode *inode, struct file *file)
{
	struct reader *reader = __seq_open_private(file, &listing_steps, sizeof(*reader));

	if (!reader)
		return -ENOMEM;
	reader->listing = (uintptr_t)inode->i_private;
	reader->opened_at = cm_pv_on_listing_open();
	return 0;
}

static const struct file_operations listing_operations = {
	.open = listing_open,
	.read = seq_read,
	.llseek = seq_lseek,
	.release = seq_release_private,
};

int cm_pv_debugfs_add(void)
{
	operations = kmemdup(&listing_operations, sizeof(listing_operations), GFP_KERNEL);
	if (!operations)
		return -ENOMEM;

	/* As is usual with debugfs, the module does without a file that cannot be made. */
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	for (uintptr_t listing = 0; listing < ARRAY_SIZE(names); listing++) {
		struct dentry *file = debugfs_create_file(names[listing], 0400, directory,
							  (void *)listing, operations);

		files[listing] = IS_ERR(file) ? NULL : dget(file);
	}
	return 0;
}

void cm_pv_debugfs_remove(void)
{
	bool still_open = false;

	debugfs_remove(directory);
	for (int listing = 0; listing < ARRAY_SIZE(files); listing++) {
		still_open |= files[listing] && d_count(files[listing]) > 1;
		dput(files[listing]);
	}

	/* No code of ours will see that file closed, so these few hundred bytes stay for good. */
	if (still_open)
		kmemleak_not_leak(operations);
	else
		kfree(operations);
}
