// SPDX-License-Identifier: GPL-2.0

//! The kernel's files: its memory, and its random generator.

use std::{fs, io::Read, path::Path, thread, time::Duration};

use anyhow::{Context, Result};

/// The files that rule an idle kernel's work, and their quietest values. A kernel that is built
/// without such work lacks its file.
const PERIODIC_WORK: [(&str, &str); 5] = [
    ("/proc/sys/vm/compaction_proactiveness", "0"),
    ("/proc/sys/vm/dirty_writeback_centisecs", "0"),
    ("/proc/sys/vm/stat_interval", "3600"),
    ("/sys/kernel/mm/transparent_hugepage/enabled", "never"),
    ("/sys/module/damon_stat/parameters/enabled", "N"),
];

pub fn write(path: impl AsRef<Path>, text: &str) -> Result<()> {
    let path = path.as_ref();
    fs::write(path, text).with_context(|| format!("cannot write '{text}' to {}", path.display()))
}

/// Waits until the kernel is as any host's that has been up for a while.
pub fn settle() -> Result<()> {
    // Until the generator is seeded each slab object costs hundreds of instructions more, which
    // would count against the C code.
    let read = fs::File::open("/dev/random").and_then(|mut file| file.read_exact(&mut [0]));
    read.context("cannot read /dev/random")?;
    // The less an idle kernel does, the less its variation weighs.
    for (path, quiet) in PERIODIC_WORK {
        if Path::new(path).exists() {
            write(path, quiet)?;
        }
    }
    // Work left over from the boot would be taken for an idle kernel's, and subtracted.
    thread::sleep(Duration::from_secs(900));
    Ok(())
}

/// The bytes that the kernel holds, after caches of free objects are emptied.
pub fn memory() -> Result<f64> {
    for cache in fs::read_dir("/sys/kernel/slab")? {
        let cache = cache?;
        let name = cache.file_name().to_string_lossy().into_owned();
        if name.starts_with("kmalloc") || name == "radix_tree_node" {
            write(cache.path().join("shrink"), "1")?;
        }
    }
    Ok(1024.0 * standin::kernel_kib()? as f64)
}
