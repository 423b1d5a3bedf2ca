// SPDX-License-Identifier: GPL-2.0

//! Wall-clock time of a connection's life in the core, cache misses included.

use cm_bench::{groups, Connection, FUNCTIONS, HANDSHAKE, PORT, TEARDOWN};
use divan::{counter::ItemsCount, Bencher};
use protocol::{Instant, Link, Seed, SimulatedDevice, Verdict};
use scenario::mad::{Mad, Message};

fn run(device: &mut SimulatedDevice, wire_ids: &mut [u32], messages: &[Message]) {
    let blanks: Vec<_> = messages.iter().map(|&it| (it, Mad::new(it))).collect();
    for group in groups(wire_ids.len() as u32) {
        for &(message, blank) in &blanks {
            for connection in group.clone().map(Connection) {
                let wire_id = &mut wire_ids[connection.0 as usize];
                let mut mad = connection.mad(blank, *wire_id);
                let verdict = if connection.sends(message) {
                    let verdict = device.multiplex(connection.function() as i32, &mut mad.0);
                    *wire_id = mad.local();
                    verdict
                } else {
                    device.demux(Link::InfiniBand, &mut mad.0)
                };
                assert!(matches!(verdict, Verdict::Pass(_)));
            }
        }
    }
}

#[divan::bench(args = [6_400, 64_000, 640_000], sample_count = 10, sample_size = 1)]
fn life(bencher: Bencher, connections: u32) {
    bencher.counter(ItemsCount::new(connections)).bench(|| {
        let seed = Seed {
            hash_key: [
                0x243f_6a88_85a3_08d3,
                0x1319_8a2e_0370_7344,
                0xa409_3822_299f_31d1,
            ],
            first_id: 1,
        };
        let mut device: SimulatedDevice = SimulatedDevice::new(seed).expect("memory");
        for function in 0..=FUNCTIONS {
            device.host.guids[function as usize] = standin::default_guid(0, PORT, function);
        }
        let mut wire_ids = vec![0; connections as usize];
        for (messages, seconds) in [(&HANDSHAKE[..], 130), (&TEARDOWN[..], 260)] {
            run(&mut device, &mut wire_ids, messages);
            device.advance_to(Instant::from_nanos(seconds * 1_000_000_000));
        }
        assert_eq!(device.map.stats().expired(), u64::from(connections));
    });
}

/// The part of `life` that only builds its MADs.
#[divan::bench(args = [64_000], sample_count = 10, sample_size = 1)]
fn building_the_mads(bencher: Bencher, connections: u32) {
    bencher.counter(ItemsCount::new(connections)).bench(|| {
        for blank in HANDSHAKE.into_iter().chain(TEARDOWN).map(Mad::new) {
            for number in 0..connections {
                divan::black_box(Connection(number).mad(divan::black_box(blank), number));
            }
        }
    });
}

fn main() {
    divan::main();
}
