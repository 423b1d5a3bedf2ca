// SPDX-License-Identifier: GPL-2.0

//! What the files in sysfs and debugfs say and do.

use kernel::{prelude::*, seq_file::SeqFile, seq_print};

use crate::{
    glue::{self, IbDevice},
    host::IdMap,
    protocol::{DropReason, FreeReason, Function, State, Stats},
    registry::Registry,
    settings,
};

/// A position in the debugfs file is a slot's number above this many bits of page number.
const PAGE_BITS: u32 = 32;

/// Reads a file of a function's directory or, with no function, of the device's.
pub(crate) fn read(
    registry: &Registry,
    device: IbDevice,
    function: Option<Function>,
    path: &[u8],
) -> Result<u64> {
    let read = |map: &IdMap| match (function, path) {
        (Some(it), b"quota") => Ok(map.quota(it).unwrap_or_else(settings::quota).into()),
        (Some(it), _) => statistic(map.function_stats(it), path),
        (None, b"requests") => Ok(map.request_count() as u64),
        (None, _) => statistic(&map.stats(), path),
    };
    let value = registry.with_served(device, |served| read(&served.map));
    value.unwrap_or(Ok(0))
}

fn statistic(stats: &Stats, path: &[u8]) -> Result<u64> {
    let entries_in = |state| stats.entries_in(state).into();
    Ok(match path {
        b"entries/req_sent" => entries_in(State::ReqSent),
        b"entries/rep_rcvd" => entries_in(State::RepRcvd),
        b"entries/mra_sent" => entries_in(State::MraSent),
        b"entries/rep_sent" => entries_in(State::RepSent),
        b"entries/presumed" => entries_in(State::Presumed),
        b"entries/established" => entries_in(State::Established),
        b"entries/closing" => entries_in(State::Closing),
        b"entries/sidr" => entries_in(State::Sidr),
        b"entries/inherited" => entries_in(State::Inherited),
        b"entries/total" => stats.entries.into(),
        b"entries/peak" => stats.peak.into(),
        b"counters/multiplexed" => stats.multiplexed,
        b"counters/demuxed" => stats.demuxed,
        b"counters/evicted" => stats.freed(FreeReason::Evicted),
        b"counters/expired" => stats.expired(),
        b"counters/reset" => stats.freed(FreeReason::Reset),
        b"counters/flushed" => stats.freed(FreeReason::Flushed),
        b"drops/malformed" => stats.drops(DropReason::Malformed),
        b"drops/unknown_id" => stats.drops(DropReason::UnknownId),
        b"drops/unknown_gid" => stats.drops(DropReason::UnknownGid),
        b"drops/over_quota" => stats.drops(DropReason::OverQuota),
        b"drops/no_memory" => stats.drops(DropReason::NoMemory),
        _ => return Err(EINVAL),
    })
}

/// Writes a file of a function's directory.
pub(crate) fn write(
    registry: &Registry,
    device: IbDevice,
    function: Function,
    path: &[u8],
    text: &[u8],
) -> Result {
    let set_quota = |quota| registry.with_served(device, |it| it.map.set_quota(function, quota));
    let done = match (path, text.trim_ascii()) {
        (b"quota", b"default") => set_quota(None),
        (b"quota", number) => {
            let number = core::str::from_utf8(number)?.parse().map_err(|_| EINVAL)?;
            set_quota(Some(settings::valid_quota(number)?))
        }
        (b"flush", b"1") => {
            registry.with_served(device, |it| it.purge(function, FreeReason::Flushed))
        }
        _ => return Err(EINVAL),
    };
    done.ok_or(ENODEV)
}

fn split(position: u64) -> (usize, usize) {
    ((position >> PAGE_BITS) as usize, position as u32 as usize)
}

/// The first page of entries at or after `position`.
pub(crate) fn seek_page(registry: &Registry, position: u64) -> Option<u64> {
    let (first_slot, mut page) = split(position);
    for (number, slot) in registry.slots().iter().enumerate().skip(first_slot) {
        let guard = slot.lock();
        if guard
            .as_ref()
            .is_some_and(|it| it.map.entry_page(page).is_some())
        {
            return Some(((number as u64) << PAGE_BITS) | page as u64);
        }
        page = 0;
    }
    None
}

/// Prints one page, which is all that the handlers ever wait for.
pub(crate) fn show_page(registry: &Registry, position: u64, file: &SeqFile) {
    let (slot, page) = split(position);
    let guard = registry.slots().get(slot).map(|slot| slot.lock());
    let Some(served) = guard.as_ref().and_then(|guard| guard.as_deref()) else {
        return;
    };
    let (name, now) = (served.device().name(), glue::now());
    for entry in served.map.entry_page(page).into_iter().flatten() {
        let seconds = entry
            .deadline
            .map(|due| due.nanos_since(now) / 1_000_000_000);
        seq_print!(
            file,
            "{} function={} sl_cm_id={:#010x} pv_cm_id={:#010x} state={} ",
            name,
            entry.function.number(),
            entry.sl_cm_id,
            entry.pv_cm_id,
            entry.state.name()
        );
        match entry.peer_cm_id {
            Some(id) => seq_print!(file, "peer_cm_id={:#010x} ", id),
            None => seq_print!(file, "peer_cm_id=- "),
        }
        match seconds {
            Some(seconds) => seq_print!(file, "expires={}\n", seconds),
            None => seq_print!(file, "expires=-\n"),
        }
    }
}
