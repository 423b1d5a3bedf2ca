// SPDX-License-Identifier: GPL-2.0

//! How much memory the kernel itself holds.

use std::{fs, io};

const PAGE_KIB: u64 = 4;

/// The sum of the numbers that follow a label, on each line that starts with it.
fn sum(text: &str, label: &str) -> io::Result<u64> {
    let rests = (text.lines()).filter_map(|line| line.trim_start().strip_prefix(label));
    let numbers = rests.map(|rest| rest.trim_end_matches("kB").trim().parse::<u64>());
    numbers.sum::<Result<_, _>>().map_err(io::Error::other)
}

/// All that is neither free nor a process's nor a file's, in KiB. No counter shows the pages that a
/// driver takes straight from the page allocator, as the module does.
pub fn kernel_kib() -> io::Result<u64> {
    fs::write("/proc/sys/vm/stat_refresh", "1")?;
    let meminfo = fs::read_to_string("/proc/meminfo")?;
    // Each CPU keeps lists of free pages, which MemFree leaves out.
    let mut others = PAGE_KIB * sum(&fs::read_to_string("/proc/zoneinfo")?, "count:")?;
    for label in [
        "MemFree:",
        "Buffers:",
        "Cached:",
        "AnonPages:",
        "PageTables:",
    ] {
        others += sum(&meminfo, label)?;
    }
    Ok(sum(&meminfo, "MemTotal:")?.saturating_sub(others))
}
