// SPDX-License-Identifier: GPL-2.0

//! Traffic that no ib_cm would send.

use std::{ops::RangeInclusive, path::Path, thread, time::Duration};

use anyhow::{ensure, Result};
use fastrand::Rng;
use mad::{Field, Mad, Message, REASON_TIMEOUT};

use crate::{
    connection::Connection,
    port::{Packet, Port, PATH_SUGGESTIONS},
};

const METHOD_SEND: u64 = 3;
const UNKNOWN_ATTRIBUTES: [u16; 7] = [0, 2, 0x0f, 0x1d, 0x110, 0x1000, 0xffff];

/// Few ids, so that random messages often meet an entry.
const NOISE_IDS: u32 = 64;
const NOISE_PEERS: u32 = 2;
const NOISE_BATCH: usize = 32;
const NOISE_PAUSE: Duration = Duration::from_millis(2);

fn messages() -> impl Iterator<Item = Message> {
    Message::all().chain(PATH_SUGGESTIONS)
}

/// Sends each message with each wrong method, and unknown attributes, both ways and with the
/// connection's own ids. All must be dropped; returns how many there were.
pub fn malformed(port: &mut Port, connection: &Connection) -> Result<usize> {
    let methods = || (0..256).filter(|&method| method != METHOD_SEND);
    let headers = messages()
        .flat_map(|message| methods().map(move |method| (message, method)))
        .chain(UNKNOWN_ATTRIBUTES.map(|attribute| (Message::Unknown(attribute), METHOD_SEND)));
    let mut packets = Vec::new();
    for (message, method) in headers {
        let outbound = connection.outbound(message).with(Field::Method, method);
        let inbound = connection
            .inbound(message, port)
            .with(Field::Method, method);
        packets.extend([
            Packet::Out(connection.function, outbound),
            Packet::In(inbound),
        ]);
    }
    for (packet, answer) in packets.iter().zip(port.send(&packets)?) {
        let method = answer.mad.get(Field::Method);
        ensure!(answer.status != 0, "{packet:?} passed with method {method}");
    }
    Ok(packets.len())
}

/// Random messages from and to some functions, and resets of them.
pub struct Noise {
    random: Rng,
    functions: RangeInclusive<u8>,
    first_id: u32,
    /// Inbound messages aim only at these, so other functions' connections are left alone.
    wire_ids: [Option<u32>; NOISE_IDS as usize],
}

impl Noise {
    pub fn new(seed: u64, functions: RangeInclusive<u8>, first_id: u32) -> Self {
        Self {
            random: Rng::with_seed(seed),
            functions,
            first_id,
            wire_ids: [None; NOISE_IDS as usize],
        }
    }

    fn packet(&mut self, port: &Port, messages: &[Message]) -> Packet {
        let random = &mut self.random;
        let function = random.u8(self.functions.clone());
        let peer = self.first_id.wrapping_add(random.u32(..NOISE_PEERS));
        // Mostly short, so that entries expire while the noise lasts.
        let longest = if random.u8(..16) == 0 { 31 } else { 12 };
        let mut mad = Mad::filled(messages[random.usize(..messages.len())], random.u8(..));
        for (field, value) in [
            (Field::Tid, random.u64(..2)),
            (Field::Guid, random.u64(..2)),
            (Field::Qpn, random.u64(1..3)),
            (Field::Target, port.guid(function)),
            (Field::RemoteTimeout, random.u64(..=longest)),
            (Field::LocalTimeout, random.u64(..=longest)),
            (Field::AckTimeout, random.u64(..=longest)),
            (Field::Service, random.u64(..=longest)),
            (Field::Retries, random.u64(..16)),
            (Field::About, random.u64(..4)),
            (Field::Reason, [REASON_TIMEOUT, 10, 28][random.usize(..3)]),
            (Field::AriLength, 8),
        ] {
            mad = mad.with_any(field, value);
        }
        let id = random.u32(..NOISE_IDS);
        match self.wire_ids[id as usize] {
            Some(wire_id) if random.bool() => Packet::In(mad.ids(peer, wire_id)),
            _ => Packet::Out(function, mad.ids(self.first_id.wrapping_add(id), peer)),
        }
    }

    /// Goes on while `flag` exists, and returns how many MADs passed.
    pub fn run(&mut self, port: &mut Port, flag: &Path) -> Result<usize> {
        let messages: Vec<Message> = messages().collect();
        let mut passed = 0;
        while flag.exists() {
            let packets: Vec<Packet> = (0..NOISE_BATCH)
                .map(|_| self.packet(port, &messages))
                .collect();
            for (packet, answer) in packets.iter().zip(port.send(&packets)?) {
                passed += usize::from(answer.status == 0);
                let Packet::Out(_, mad) = packet else {
                    continue;
                };
                if answer.status == 0 && matches!(mad.message(), Message::Req | Message::Rep) {
                    let id = mad.local().wrapping_sub(self.first_id);
                    self.wire_ids[id as usize] = Some(answer.mad.local());
                }
            }
            if self.random.u8(..64) == 0 {
                let function = self.random.u8(self.functions.clone());
                port.device.reset(function.into())?;
            }
            thread::sleep(NOISE_PAUSE);
        }
        Ok(passed)
    }
}
