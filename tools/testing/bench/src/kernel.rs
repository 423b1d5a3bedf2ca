// SPDX-License-Identifier: GPL-2.0

//! What the kernel itself says about time and memory.

use std::{fs, io::Read, path::Path, thread, time::Duration};

use anyhow::{ensure, Context, Result};

const TRACING: &str = "/sys/kernel/tracing";

/// Outlasts every timer of either side.
const QUIET_TIME: Duration = Duration::from_secs(130);

fn write(path: impl AsRef<Path>, text: &str) -> Result<()> {
    let path = path.as_ref();
    fs::write(path, text).with_context(|| format!("cannot write '{text}' to {}", path.display()))
}

/// Waits until the kernel's random generator is seeded, as any real host's is. Until then each
/// slab object costs hundreds of instructions more, which would count against the C code.
pub fn seed_random_generator() -> Result<()> {
    let read = fs::File::open("/dev/random").and_then(|mut file| file.read_exact(&mut [0]));
    read.context("cannot read /dev/random")
}

/// A trace line's time in microseconds, and the text that follows it.
fn parse_event(line: &str) -> Option<(u64, &str)> {
    let (head, event) = line.split_once(": ").filter(|_| !line.starts_with('#'))?;
    let micros = head.rsplit(' ').next()?.replace('.', "").parse().ok()?;
    Some((micros, event))
}

/// Waits until all timers have run, and returns the instructions that the kernel ran meanwhile.
///
/// The kernel's own idle time will not do: it includes the interrupts and softirqs that wake an
/// idle CPU, and timers run in those.
pub fn wait_for_timers() -> Result<u64> {
    let instance = format!("{TRACING}/instances/bench");
    if !Path::new(&instance).exists() {
        fs::create_dir(&instance)?;
        write(format!("{instance}/tracing_on"), "0")?;
        write(format!("{instance}/trace_clock"), "mono")?;
    }
    let in_idle = "common_pid == 0";
    let events = [
        ("sched/sched_switch", "prev_pid == 0 || next_pid == 0"),
        ("irq/softirq_entry", in_idle),
        ("irq/softirq_exit", in_idle),
        ("irq_vectors/local_timer_entry", in_idle),
        ("irq_vectors/local_timer_exit", in_idle),
    ];
    for (event, filter) in events {
        write(format!("{instance}/events/{event}/filter"), filter)?;
        write(format!("{instance}/events/{event}/enable"), "1")?;
    }
    write(format!("{instance}/trace"), "")?;
    write(format!("{instance}/tracing_on"), "1")?;
    thread::sleep(QUIET_TIME);
    write(format!("{instance}/tracing_on"), "0")?;
    write(format!("{instance}/events/enable"), "0")?;

    let trace = fs::read_to_string(format!("{instance}/trace"))?;
    let (mut busy, mut depth, mut since) = (0, 0_u32, 0);
    for (micros, event) in trace.lines().filter_map(parse_event) {
        if event.contains("_entry:") || event.contains(" prev_pid=0 ") {
            since = if depth == 0 { micros } else { since };
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
            busy += if depth == 0 { micros - since } else { 0 };
        }
    }
    ensure!(busy > 0, "the trace of the wait is empty");
    Ok(1000 * busy)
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
            let name = format!("{function}_{edge}:");
            let events = trace.lines().filter_map(parse_event);
            let named = events.filter(|(_, event)| event.starts_with(&name));
            named.map(|(micros, _)| micros).collect()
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
