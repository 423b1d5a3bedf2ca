// SPDX-License-Identifier: GPL-2.0

//! Records for release 0.1.0, which saves none, made from what its files show.

use std::io::Write;

use anyhow::Result;
use protocol::saved::{Listed, Record};
use protocol::{Figure, Function, Instant};
use rustix::time::{clock_getres, ClockId};

use crate::host::{self, Host};
use crate::module::listing::{self, Line, STATES};
use crate::module::snapshot::{Device, Snapshot, Statistics};

pub fn save(host: &Host, snapshot: &Snapshot, device: &Device, file: &mut dyn Write) -> Result<()> {
    let now = module_clock(host).unwrap_or(Instant::from_nanos(0));
    listing::read(host, snapshot, "entries", |line| {
        if line.device == device.name {
            let record = entry(line).and_then(|entry| Record::from_listing(&entry, now));
            line.require(record.is_some())?;
            (record.iter()).try_for_each(|record| file.write_all(&record.encode()))?;
        }
        Ok(())
    })?;

    // Counters are read last, so that few messages go uncounted.
    let snapshot = Snapshot::read_all(host, Some(&device.name))?;
    let default = snapshot.module.as_ref().map(|module| module.quota);
    for record in (snapshot.devices.iter()).flat_map(|device| accounts(device, default)) {
        file.write_all(&record.encode())?;
    }
    Ok(())
}

/// The module counts time in jiffies, and a coarse clock's resolution is one jiffy.
fn module_clock(host: &Host) -> Option<Instant> {
    let timers = host::read(&host.path("proc/timer_list")).ok()?;
    let jiffies = timers.lines().find_map(|it| it.strip_prefix("jiffies: "))?;
    let jiffy = u64::try_from(clock_getres(ClockId::MonotonicCoarse).tv_nsec).ok()?;
    let nanos = jiffies.parse::<u64>().ok()?.checked_mul(jiffy)?;
    Some(Instant::from_nanos(nanos))
}

fn function(number: u32) -> Option<Function> {
    Function::new(number.try_into().ok()?)
}

fn entry(line: &Line) -> Option<Listed> {
    Some(Listed {
        function: function(line.function()?)?,
        sl_cm_id: line.id("sl_cm_id")?,
        pv_cm_id: line.id("pv_cm_id")?,
        peer_cm_id: line.id("peer_cm_id"),
        state: (STATES.into_iter()).find(|it| Some(it.name()) == line.text("state"))?,
        expires: line.id("expires"),
    })
}

fn accounts(device: &Device, default_quota: Option<u64>) -> Vec<Record> {
    let mut records = Vec::new();
    for figure in Figure::ALL {
        let mut sum = 0;
        for each in &device.functions {
            let value = read(&each.statistics, figure);
            records.extend(Record::counter(function(each.number), figure, value));
            sum = value.saturating_add(sum);
        }
        let whole = (device.statistics.as_ref()).map_or(0, |it| read(it, figure));
        let beyond = match figure {
            Figure::Peak => whole,
            _ => whole.saturating_sub(sum),
        };
        records.extend(Record::counter(None, figure, beyond));
    }
    // That release does not show an override that equals the parameter.
    let overridden = (device.functions.iter()).filter(|it| Some(it.quota) != default_quota);
    records.extend(
        overridden.filter_map(|it| Record::quota(function(it.number)?, it.quota.try_into().ok()?)),
    );
    records
}

fn read(statistics: &Statistics, figure: Figure) -> u64 {
    let counts = match figure.folder() {
        _ if figure == Figure::Peak => return statistics.peak,
        "counters" => &statistics.counters,
        "drops" => &statistics.drops,
        _ => return 0,
    };
    counts.get(figure.name()).copied().unwrap_or(0)
}
