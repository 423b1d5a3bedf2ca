// SPDX-License-Identifier: GPL-2.0

//! Restores any bytes as saved state, with their checksums put right. The fuzzer uses this too.

use mad::{Mad, Message};
use protocol::saved::{self, Interim, Record, SIZE};
use protocol::{Figure, FreeReason, Function, Instant, Legacy, Link, SimulatedDevice};

const SECOND: u64 = 1_000_000_000;

fn sealed(bytes: &[u8]) -> [u8; SIZE] {
    let mut record = [0; SIZE];
    record[..bytes.len()].copy_from_slice(bytes);
    let (body, checksum) = record.split_at_mut(SIZE - 4);
    let fnv = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
    checksum.copy_from_slice(&body.iter().fold(2_166_136_261, fnv).to_le_bytes());
    record
}

/// Panics if a record that is accepted upsets the map. Returns how many were.
pub fn run(bytes: &[u8]) -> usize {
    let mut device: SimulatedDevice = SimulatedDevice::new(scenario::host::seed(0)).unwrap();
    let mut accepted = 0;
    for (number, bytes) in bytes.chunks(SIZE).map(sealed).enumerate() {
        let Ok(record) = Record::decode(&bytes) else {
            continue;
        };
        if bytes[0] == saved::VERSION {
            assert_eq!(record.encode(), bytes);
        }
        assert_eq!(Record::decode(&record.encode()), Ok(record));
        accepted += 1;

        // If it is an entry, the C code has one with its ids.
        let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
        let (function, sl_cm_id, pv_cm_id) = (i32::from(bytes[2] % 128), word(4), word(8));
        let legacy =
            [Legacy::Handshake, Legacy::Established, Legacy::Closing][sl_cm_id as usize % 3];
        if device.entries().iter().all(|it| it.pv_cm_id != pv_cm_id) {
            (device.inherit(Function::new(function).unwrap(), sl_cm_id, pv_cm_id, legacy)).unwrap();
        }
        let entries = device.entries().len();
        let interim = [Interim::Timed, Interim::Untimed][pv_cm_id as usize / 3 % 2];
        saved::restore(&mut device.lock(), &record, interim).unwrap();
        assert_eq!(device.entries().len(), entries);

        let message = Message::from_attribute(0x11 + (number as u16 + u16::from(bytes[5])) % 6);
        let _ = device.demux(Link::Roce, &mut Mad::new(message).ids(7, pv_cm_id).0);
        let _ = device.multiplex(function, &mut Mad::new(message).ids(sl_cm_id, 7).0);
    }

    device.advance_to(Instant::from_nanos(1205 * SECOND));
    assert!(device.entries().iter().all(|it| it.deadline.is_none()));
    assert_eq!(device.map.request_count(), 0);
    assert_eq!(
        device.map.stats().get(Figure::Total),
        device.entries().len() as u64
    );
    Function::all().for_each(|it| device.map.purge(it, FreeReason::Reset));
    device.advance_to(Instant::from_nanos(1500 * SECOND));
    assert_eq!(
        (device.entries(), device.map.next_deadline()),
        (vec![], None)
    );
    accepted
}
