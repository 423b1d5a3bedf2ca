// SPDX-License-Identifier: GPL-2.0
/*
 * The list of entries. The kernel crate's files are rendered whole, and do not
 * pin the module while they are open.
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>

#include "shim.h"

static struct dentry *directory;

static void *entries_start(struct seq_file *file, loff_t *page)
{
	return cm_pv_seek_page(page) ? SEQ_START_TOKEN : NULL;
}

static void *entries_next(struct seq_file *file, void *token, loff_t *page)
{
	++*page;
	return entries_start(file, page);
}

static void entries_stop(struct seq_file *file, void *token)
{
}

static int entries_show(struct seq_file *file, void *token)
{
	cm_pv_show_page(file, file->index);
	return 0;
}

static const struct seq_operations entries_sops = {
	.start = entries_start,
	.next = entries_next,
	.stop = entries_stop,
	.show = entries_show,
};
DEFINE_SEQ_ATTRIBUTE(entries);

void cm_pv_debugfs_add(void)
{
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("entries", 0400, directory, NULL, &entries_fops);
}

void cm_pv_debugfs_remove(void)
{
	debugfs_remove(directory);
}
