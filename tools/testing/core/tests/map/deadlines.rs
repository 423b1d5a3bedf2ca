// SPDX-License-Identifier: GPL-2.0

//! An entry goes no sooner than its connection's timeouts say, and at most 5 s later.

use crate::rig::{Rig, PEER, SECOND};
use mad::{Field, Mad, Message};
use protocol::State;

fn span(exponent: u64) -> u64 {
    4096 << exponent
}

#[test]
fn for_any_timeouts_and_any_least_hold() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut rig = Rig::new();

    for id in 0..20_000 {
        let [remote, local, ack, service] = [(); 4].map(|()| match random.bool() {
            true => random.u64(16..25),
            false => random.u64(..32),
        });
        let retries = random.u64(..16);
        let least = [30, 30, 1, random.u64(1..=1200)][random.usize(..4)];
        rig.device.host.min_hold_secs = least as u32;
        rig.wait_nanos(random.u64(..SECOND));

        let req = Mad::new(Message::Req)
            .ids(id, 0)
            .with(Field::RemoteTimeout, remote)
            .with(Field::LocalTimeout, local)
            .with(Field::AckTimeout, ack)
            .with(Field::Retries, retries);
        let wire_id = rig.send_mad(1, req).unwrap();
        let interval = span(remote.max(local)) + span(ack);
        let window = |interval| (retries + 1) * interval + 5 * SECOND;
        let mut exchange = |messages: &[Message]| {
            for &message in messages {
                let mad = Mad::new(message).with_any(Field::Service, service);
                match message {
                    Message::Rtu | Message::Dreq => rig.send_mad(1, mad.ids(id, PEER)).ok(),
                    _ => rig.receive_mad(mad.ids(PEER, wire_id)).map(|to| to.1),
                }
                .unwrap();
            }
        };

        use Message::*;
        let (messages, life): (&[Message], _) = match id % 5 {
            0 => (&[], window(interval)),
            1 => (&[Mra], window(interval.max(span(service) + span(ack)))),
            2 => (&[Mra, Rep, Rej], 2 * interval),
            3 => (&[Mra, Rep, Rtu, Dreq], window(interval)),
            _ => (&[Rep, Rtu, Dreq, Drep], 2 * interval),
        };
        exchange(messages);
        let life = life.clamp(least * SECOND, 1200 * SECOND);

        rig.wait_nanos(life - 1);
        assert!(rig.holds(1, id), "case {id} went early");
        rig.wait(5);
        assert!(!rig.holds(1, id), "case {id} stayed");
    }
}

/// Entries share sweeps, so one's deadline must not hide another's.
#[test]
fn among_thousands_with_other_deadlines() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut rig = Rig::new();
    let mut pending: Vec<(u64, u32)> = Vec::new();

    for second in 0..1000 {
        for id in (0..40).map(|n| second as u32 * 40 + n) {
            let hold = random.u64(10..300);
            rig.device.host.min_hold_secs = hold as u32;
            let req = Mad::new(Message::Req).with(Field::Retries, 0);
            rig.send_mad(1, req.with(Field::AckTimeout, 0).ids(id, 0))
                .unwrap();
            pending.push((second + hold, id));
        }
        pending.retain(|&(due, id)| {
            assert!(second != due || rig.holds(1, id), "{id} went early");
            assert!(second != due + 5 || !rig.holds(1, id), "{id} stayed");
            second != due + 5
        });
        rig.wait(1);
    }
}

/// A late resend of the REQ changes nothing. No later REQ may be taken for one, at any age.
#[test]
fn a_new_req_on_an_old_established_entry_is_no_resend() {
    let ages = [(100, State::Established)].into_iter();
    for (seconds, state) in ages.chain((120..20_000).step_by(40).map(|age| (age, State::ReqSent))) {
        let mut rig = Rig::new();
        rig.open(1, 1, State::RepRcvd);
        rig.send(1, Message::Rtu, 1).unwrap();
        rig.wait(seconds);
        rig.send(1, Message::Req, 1).unwrap();
        assert_eq!(rig.only_entry().state, state, "after {seconds} s");
    }
}
