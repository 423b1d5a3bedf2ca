// SPDX-License-Identifier: GPL-2.0

//! Wall-clock time of a connection's life in the core, cache misses included.

use cm_bench::{blank, Connection, FUNCTIONS, HANDSHAKE, IN_FLIGHT, PORT, TEARDOWN};
use divan::{counter::ItemsCount, Bencher};
use mad::Message;
use protocol::{Figure, Instant, Link, SimulatedDevice, Verdict};
use scenario::host::seed;

fn run(device: &mut SimulatedDevice, connections: &mut [Connection], messages: &[Message]) {
    let blanks: Vec<_> = messages.iter().map(|&it| (it, blank(it))).collect();
    for group in connections.chunks_mut(IN_FLIGHT) {
        for &(message, blank) in &blanks {
            for connection in group.iter_mut() {
                let mut mad = connection.mad(blank);
                let verdict = if connection.sends(message) {
                    let verdict = device.multiplex(connection.function() as i32, &mut mad.0);
                    connection.pv_cm_id = Some(mad.local());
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
        let mut device: SimulatedDevice = SimulatedDevice::new(seed(1)).expect("memory");
        for function in 0..=FUNCTIONS {
            device.host.guids[function as usize] = standin::default_guid(0, PORT, function);
        }
        let mut all = cm_bench::connections(0..connections);
        for (messages, seconds) in [(&HANDSHAKE[..], 130), (&TEARDOWN[..], 260)] {
            run(&mut device, &mut all, messages);
            device.advance_to(Instant::from_nanos(seconds * 1_000_000_000));
        }
        assert_eq!(
            device.map.stats().get(Figure::Expired),
            u64::from(connections)
        );
    });
}

/// The part of `life` that only builds its MADs.
#[divan::bench(args = [64_000], sample_count = 10, sample_size = 1)]
fn building_the_mads(bencher: Bencher, connections: u32) {
    bencher.counter(ItemsCount::new(connections)).bench(|| {
        for blank in HANDSHAKE.into_iter().chain(TEARDOWN).map(blank) {
            for number in 0..connections {
                divan::black_box(Connection::new(number).mad(divan::black_box(blank)));
            }
        }
    });
}

fn main() {
    divan::main();
}
