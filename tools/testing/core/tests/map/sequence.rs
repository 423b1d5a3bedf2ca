// SPDX-License-Identifier: GPL-2.0

//! Reads any bytes as a sequence of MADs and other events. The fuzzer uses this too.
//!
//! Ids, GUIDs and functions come from small sets, so that messages meet each other's entries.

use crate::metered::{BYTES, FAIL_AFTER};
use crate::naive::Checked;
use mad::{Field, Mad, Message};
use protocol::{inherit_request, Event, FreeReason, Function, Legacy, Link, Stats};

/// Bytes to a step, so that the fuzzer can change one step and leave the others.
pub const STEP_SIZE: usize = 8;

const FUNCTIONS: [i32; 4] = [1, 2, 0, 127];
const PEER_IDS: [u32; 4] = [7, 7, 8, 0];
const MILLISECOND: u64 = 1_000_000;

/// Hands out a step's bits.
struct Bits(u64);

impl Bits {
    fn take(&mut self, count: u32) -> u64 {
        let bits = self.0 & ((1 << count) - 1);
        self.0 >>= count;
        bits
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.take(N.next_power_of_two().ilog2()) as usize % N]
    }
}

/// Panics if the map and the list disagree, or anything is left at the end. Returns the figures,
/// and how many entries were disconnected, rejected, timed out, evicted and reset.
pub fn run(seed: u64, bytes: &[u8]) -> (Stats, [u64; 5]) {
    let bytes_before = BYTES.get();
    FAIL_AFTER.set(None);
    let mut checked = Checked::new(scenario::host::seed(seed));
    // So few entries need memory only at first.
    FAIL_AFTER.set(bytes.first().map(|&byte| usize::from(byte % 8)));
    for bytes in bytes.chunks_exact(STEP_SIZE) {
        let bits = Bits(u64::from_le_bytes(bytes.try_into().unwrap()));
        step(&mut checked, bits);
    }
    FAIL_AFTER.set(None);

    checked.wait(1_205_000 * MILLISECOND);
    assert_eq!(checked.device.map.request_count(), 0);
    for function in FUNCTIONS.into_iter().filter_map(Function::new) {
        checked.reset(function, true);
    }
    assert_eq!(checked.device.map.next_deadline(), None);
    let stats = checked.device.map.stats();
    use FreeReason::*;
    let events = checked.device.host.events.take().unwrap();
    let frees = [Disconnected, Rejected, TimedOut, Evicted, Reset].map(|reason| {
        events
            .iter()
            .filter(|it| it.0 == Event::Freed(reason))
            .count() as u64
    });
    drop(checked);
    assert_eq!(BYTES.get(), bytes_before);
    (stats, frees)
}

fn step(checked: &mut Checked, mut bits: Bits) {
    let action = bits.take(8);
    let function = Function::new(bits.pick(FUNCTIONS)).unwrap();
    let sl_cm_id = bits.pick([1, 2, 3, 4, 5, 6, 0, u32::MAX]);
    let peer_cm_id = bits.pick(PEER_IDS);

    match action {
        0..=109 => checked.multiplex(function, mad(&mut bits).ids(sl_cm_id, peer_cm_id)),
        110..=219 => {
            let link = bits.pick([Link::InfiniBand, Link::Roce]);
            let rows = &checked.rows;
            let wire_id = match (bits.take(3), bits.take(5) as usize) {
                (0, _) => 0,
                (1, stray) => stray as u32,
                (_, row) => (rows.get(row % rows.len().max(1))).map_or(0, |row| row.entry.pv_cm_id),
            };
            let target = u64::from(function.number()) + bits.pick([1, 1, 1, 200]);
            let mad = mad(&mut bits).with_any(Field::Target, target);
            checked.demux(link, mad.ids(peer_cm_id, wire_id));
        }
        220..=239 => {
            let longest = bits.pick([4_000, 4_000, 16_000, 128_000]);
            checked.wait(longest * bits.take(8) / 255 * MILLISECOND);
        }
        240 => checked.wait(1_200_000 * MILLISECOND),
        241 => checked.reset(function, true),
        242 => {
            // Entries that await the sweep count against a small quota.
            checked.device.map.set_quota(function, Some(1000));
            checked.reset(function, false);
        }
        243..=246 => {
            checked.wait(0);
            let quota = bits.pick([None, Some(1), Some(3), Some(5)]);
            checked.device.map.set_quota(function, quota);
        }
        247 => {
            let seconds = bits.pick([30, 30, 1, 1200]);
            checked.device.host.min_hold_secs = seconds;
        }
        248..=250 => FAIL_AFTER.set(Some(bits.take(2) as usize)),
        251 if sl_cm_id == 1 => checked.upgrade(),
        251 => while inherit_request(&mut checked.device.lock(), function, peer_cm_id).is_err() {},
        _ => {
            let legacy = bits.pick([Legacy::Established, Legacy::Handshake, Legacy::Closing]);
            let pv_cm_id = bits.pick([0, 1 << 31]) | bits.take(5) as u32;
            checked.inherit(function, sl_cm_id, pv_cm_id, legacy);
        }
    }
}

fn mad(bits: &mut Bits) -> Mad {
    let attribute = bits.pick([
        0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1a, 0x01, 0x10, 0x12, 0x13,
        0x14,
    ]);
    let mut mad = Mad::filled(Message::from_attribute(attribute), bits.pick([0, 0xff]));
    for (field, choices) in [
        (Field::Tid, [1, 1, 2, 0]),
        (Field::Guid, [1, 1, 2, 0]),
        (Field::About, [0, 1, 2, 3]),
        (Field::Reason, [28, 4, 10, 8]),
        (Field::Service, [24, 24, 0, 31]),
        (Field::RemoteTimeout, [20, 20, 0, 31]),
        (Field::LocalTimeout, [20, 20, 0, 31]),
        (Field::AckTimeout, [19, 19, 0, 31]),
        (Field::Retries, [15, 15, 4, 0]),
        (Field::Qpn, [1, 1, 1, 2]),
    ] {
        mad = mad.with_any(field, bits.pick(choices));
    }
    if bits.take(5) == 31 {
        // The header's versions, class or method, or the attribute id.
        mad.0[bits.pick([0, 1, 2, 3, 16, 17])] ^= bits.take(8) as u8;
    }
    mad
}

#[test]
fn an_answered_record_leaves_no_wake_up_behind() {
    run(
        0,
        &[
            0xff, 0xff, 0x86, 0xdf, 0x01, 0xff, 0xdf, 0x01, 0xff, 0xff, 0xf8, 0xb4, 0xb4, 0xb4,
            0xb4, 0xb4, 0xb4, 0xb4, 0xb4, 0x00, 0x00, 0x00, 0x00, 0x1f, 0x0b, 0xb4, 0x00, 0xb4,
            0xb4, 0xb4, 0xb4, 0xff,
        ],
    );
}
