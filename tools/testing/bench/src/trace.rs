// SPDX-License-Identifier: GPL-2.0

//! Counts the instructions that the kernel runs outside our calls, from its own trace.

use std::{collections::HashMap, fs, path::Path, process};

use anyhow::{ensure, Result};

use crate::system::write;

const INSTANCE: &str = "/sys/kernel/tracing/instances/bench";
const IDLE: u32 = 0;

struct Event<'a> {
    pid: u32,
    time: u64,
    name: &'a str,
    fields: &'a str,
}

impl<'a> Event<'a> {
    /// Reads `COMM-PID [CPU] FLAGS TIME: NAME: FIELDS`.
    fn parse(line: &'a str) -> Option<Self> {
        let (task, rest) = line.split_once(" [")?;
        let (head, rest) = rest.split_once(": ")?;
        let (name, fields) = rest.split_once(": ")?;
        Some(Self {
            pid: task.trim_end().rsplit('-').next()?.parse().ok()?,
            time: head.rsplit(' ').next()?.parse().ok()?,
            name,
            fields,
        })
    }
}

/// Runs `action` with these events on, each under its filter, and returns the trace.
fn record(events: &[(&str, &str)], action: impl FnOnce() -> Result<()>) -> Result<String> {
    let set = |file: &str, text| write(format!("{INSTANCE}/{file}"), text);
    if !Path::new(INSTANCE).exists() {
        fs::create_dir(INSTANCE)?;
        set("tracing_on", "0")?;
        set("buffer_size_kb", "8192")?;
        // Under -icount shift=0 the TSC counts instructions.
        set("trace_clock", "x86-tsc")?;
    }
    for (event, filter) in events {
        set(&format!("events/{event}/filter"), filter)?;
        set(&format!("events/{event}/enable"), "1")?;
    }
    set("trace", "")?;
    set("tracing_on", "1")?;
    let result = action();
    set("tracing_on", "0")?;
    for (event, _) in events {
        set(&format!("events/{event}/enable"), "0")?;
    }
    result?;

    let stats = fs::read_to_string(format!("{INSTANCE}/per_cpu/cpu0/stats"))?;
    ensure!(stats.contains("\noverrun: 0\n"), "the trace has overflowed");
    Ok(fs::read_to_string(format!("{INSTANCE}/trace"))?)
}

/// The instructions of other tasks, and of timers that wake the CPU, while `action` runs.
///
/// The kernel's own idle time will not do: it includes the interrupts and softirqs that wake an
/// idle CPU, and timers run in those.
pub fn background(action: impl FnOnce() -> Result<()>) -> Result<u64> {
    let in_idle = "common_pid == 0";
    let events = [
        ("sched/sched_switch", "0"),
        ("irq/softirq_entry", in_idle),
        ("irq/softirq_exit", in_idle),
        ("irq_vectors/local_timer_entry", in_idle),
        ("irq_vectors/local_timer_exit", in_idle),
    ];
    let busy = busy_time(&record(&events, action)?, process::id());
    ensure!(busy > 0, "the trace is empty");
    Ok(busy)
}

/// An event bears the pid of the task that has run since the one before it.
fn busy_time(trace: &str, own_pid: u32) -> u64 {
    let (mut busy, mut depth, mut since) = (0, 0_u32, None);
    for event in trace.lines().filter_map(Event::parse) {
        if depth > 0 || ![IDLE, own_pid].contains(&event.pid) {
            busy += event.time - since.unwrap_or(event.time);
        }
        since = Some(event.time);
        if event.name.ends_with("_entry") {
            depth += 1;
        } else if event.name.ends_with("_exit") {
            depth = depth.saturating_sub(1);
        }
    }
    busy
}

/// The instructions of each work item that ran during `action`, if `wanted` takes its function,
/// which is given as `NAME [MODULE]`.
pub fn work_items(
    wanted: impl Fn(&str) -> bool,
    action: impl FnOnce() -> Result<()>,
) -> Result<Vec<u64>> {
    let events = [
        ("sched/sched_switch", "0"),
        ("workqueue/workqueue_execute_start", "0"),
        ("workqueue/workqueue_execute_end", "0"),
    ];
    Ok(work_times(&record(&events, action)?, wanted))
}

fn work_times(trace: &str, wanted: impl Fn(&str) -> bool) -> Vec<u64> {
    let (mut running, mut done, mut since) = (HashMap::new(), Vec::new(), 0);
    for event in trace.lines().filter_map(Event::parse) {
        if let Some(time) = running.get_mut(&event.pid) {
            *time += event.time - since;
        }
        since = event.time;
        let function = event.fields.split_once(" function ").map(|split| split.1);
        match event.name {
            "workqueue_execute_start" if function.is_some_and(&wanted) => {
                running.insert(event.pid, 0);
            }
            "workqueue_execute_end" => done.extend(running.remove(&event.pid)),
            _ => {}
        }
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "\
#           TASK-PID     CPU#  |||||  TIMESTAMP  FUNCTION
        cm-bench-70      [000] d..2.  100: sched_switch: prev_pid=70 ==> next_pid=0
          <idle>-0       [000] d.h1.  1000: local_timer_entry: vector=236
          <idle>-0       [000] d.h1.  1010: local_timer_exit: vector=236
          <idle>-0       [000] d..2.  2000: sched_switch: prev_pid=0 ==> next_pid=9
 kworker/u4:0-mm-9       [000] .....  2100: workqueue_execute_start: work struct 1: function a [m]
 kworker/u4:0-mm-9       [000] d..2.  2300: sched_switch: prev_pid=9 ==> next_pid=70
        cm-bench-70      [000] d..2.  5000: sched_switch: prev_pid=70 ==> next_pid=9
 kworker/u4:0-mm-9       [000] .....  5400: workqueue_execute_end: work struct 1: function a [m]
 kworker/u4:0-mm-9       [000] .....  5500: workqueue_execute_start: work struct 2: function b
 kworker/u4:0-mm-9       [000] .....  5600: workqueue_execute_end: work struct 2: function b
";

    #[test]
    fn idle_time_and_our_own_are_not_background() {
        assert_eq!(busy_time(TRACE, 70), 10 + 300 + 600);
    }

    #[test]
    fn a_work_item_is_not_charged_while_preempted() {
        assert_eq!(work_times(TRACE, |it| it.ends_with("[m]")), [200 + 400]);
    }
}
