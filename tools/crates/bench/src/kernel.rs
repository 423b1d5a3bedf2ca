// SPDX-License-Identifier: GPL-2.0

//! What the kernel itself says about time and memory.

use std::{fs, path::Path, thread, time::Duration};

use anyhow::{ensure, Context, Result};
use standin::Device;

const TRACING: &str = "/sys/kernel/tracing";

/// Outlasts every timer of either side.
const QUIET_TIME: Duration = Duration::from_secs(130);

fn write(path: impl AsRef<Path>, text: &str) -> Result<()> {
    let path = path.as_ref();
    fs::write(path, text).with_context(|| format!("cannot write '{text}' to {}", path.display()))
}

/// Waits until all timers have run, and returns the instructions that the kernel ran meanwhile.
pub fn wait_for_timers(device: &Device) -> Result<u64> {
    let start = device.clock()?;
    thread::sleep(QUIET_TIME);
    Ok(device.clock()?.busy_ns_since(&start))
}

/// The bytes in slabs, large kmallocs and vmalloc areas, after caches of free objects are emptied.
pub fn memory() -> Result<i64> {
    for cache in fs::read_dir("/sys/kernel/slab")? {
        let cache = cache?;
        let name = cache.file_name().to_string_lossy().into_owned();
        if name.starts_with("kmalloc") || name == "radix_tree_node" {
            write(cache.path().join("shrink"), "1")?;
        }
    }
    write("/proc/sys/vm/stat_refresh", "1")?;

    let meminfo = fs::read_to_string("/proc/meminfo")?;
    let kib = |field: &str| {
        let line = meminfo.lines().find_map(|line| line.strip_prefix(field));
        let value = line.and_then(|line| line.split_whitespace().next()?.parse::<i64>().ok());
        value.with_context(|| format!("/proc/meminfo has no {field}"))
    };
    Ok(1024 * (kib("Slab:")? + kib("VmallocUsed:")?))
}

/// Times the calls of some of the module's functions, which need not be loaded yet.
pub struct Stopwatch(());

impl Stopwatch {
    pub fn start(functions: &[&str]) -> Result<Self> {
        let probes = |name| {
            format!("p:bench/{name}_in mlx4_cm_pv:{name}\nr:bench/{name}_out mlx4_cm_pv:{name}\n")
        };
        let probes: String = functions.iter().map(probes).collect();
        write(format!("{TRACING}/kprobe_events"), &probes)?;
        write(format!("{TRACING}/trace_clock"), "mono")?;
        write(format!("{TRACING}/events/bench/enable"), "1")?;
        Ok(Self(()))
    }

    /// The instructions in the longest call of `function` so far, to the nearest thousand.
    pub fn longest(&self, function: &str) -> Result<u64> {
        let trace = fs::read_to_string(format!("{TRACING}/trace"))?;
        let times = |edge: &str| -> Vec<u64> {
            let event = format!(": {function}_{edge}:");
            let time = |line: &str| {
                let seconds = line.split_once(&event)?.0.rsplit(' ').next()?;
                seconds.replace('.', "").parse::<u64>().ok()
            };
            trace.lines().filter_map(time).collect()
        };
        let (starts, ends) = (times("in"), times("out"));
        ensure!(
            starts.len() == ends.len(),
            "the trace of {function} has gaps"
        );
        let micros = starts.iter().zip(ends).map(|(start, end)| end - start);
        Ok(1000
            * micros
                .max()
                .with_context(|| format!("{function} never ran"))?)
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        for (file, text) in [
            ("events/bench/enable", "0"),
            ("kprobe_events", ""),
            ("trace", ""),
        ] {
            if let Err(error) = write(format!("{TRACING}/{file}"), text) {
                eprintln!("{error:#}");
            }
        }
    }
}
