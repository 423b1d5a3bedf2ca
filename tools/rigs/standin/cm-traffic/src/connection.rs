// SPDX-License-Identifier: GPL-2.0

//! Well-behaved connections, each of whose messages must pass at the first try.

use std::{
    collections::HashSet, fmt::Write, fs, ops::RangeInclusive, path::Path, thread, time::Duration,
};

use anyhow::{bail, ensure, Context, Result};
use clap::ValueEnum;
use mad::{Field, Mad, Message};

use crate::port::{Answer, Packet, Port};

/// A connection's life.
const LIFE: [Message; 5] = [
    Message::Req,
    Message::Rep,
    Message::Rtu,
    Message::Dreq,
    Message::Drep,
];

/// How far the connections of a set are to get, by the name of their last message.
#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    Req = 1,
    Rep,
    Rtu,
    Dreq,
    Drep,
    /// A fifth of them after each
    Each,
}

impl Stage {
    /// How many messages the nth connection is to have sent.
    fn messages(self, n: usize) -> usize {
        match self {
            Self::Each => 1 + n % LIFE.len(),
            _ => self as usize,
        }
    }
}

const OWN_ADDRESS: [u8; 4] = [192, 0, 2, 1];
const PEER_ADDRESS: [u8; 4] = [192, 0, 2, 2];
const CLIENT_PORT: u16 = 49152;
const NVME_PORT: u16 = 4420;
pub const PEER_GUID: u64 = 0x0002_c903_00fe_ed01;

const BATCH: usize = 256;
const CHURN_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, ValueEnum)]
pub enum Roles {
    Active,
    Passive,
    Mixed,
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub function: u8,
    sl_cm_id: u32,
    active: bool,
    sent: usize,
    pv_cm_id: Option<u32>,
}

/// New connections without end. All functions count their ids up from `first`, and so collide.
pub fn series(
    functions: RangeInclusive<u8>,
    first: u32,
    roles: Roles,
) -> impl Iterator<Item = Connection> {
    (first..).flat_map(move |sl_cm_id| {
        functions.clone().map(move |function| Connection {
            function,
            sl_cm_id,
            active: match roles {
                Roles::Active => true,
                Roles::Passive => false,
                Roles::Mixed => (sl_cm_id ^ u32::from(function)) & 1 == 0,
            },
            sent: 0,
            pv_cm_id: None,
        })
    })
}

impl Connection {
    fn peer_cm_id(&self) -> u32 {
        (u32::from(self.function) << 24) ^ self.sl_cm_id
    }

    fn tid(&self) -> u64 {
        self.peer_cm_id().into()
    }

    /// The function's QP and the peer's. A QP has one owner, so each function has its own range.
    fn qpns(&self) -> [u64; 2] {
        let own = ((u64::from(self.function) << 16) + u64::from(self.sl_cm_id)) % 0x80_0000;
        [own, 0x80_0000 + own]
    }

    /// A message as rdma_cm would send it. Each pair has the sender first.
    fn mad(&self, message: Message, qpns: [u64; 2], addresses: [[u8; 4]; 2]) -> Mad {
        let mad = Mad::new(message).with(Field::Tid, self.tid());
        match message {
            Message::Req => mad.with(Field::Qpn, qpns[0]).between(
                (addresses[0], CLIENT_PORT).into(),
                (addresses[1], NVME_PORT).into(),
            ),
            Message::Rep => mad.with(Field::Qpn, qpns[0]),
            _ => mad.with_any(Field::Qpn, qpns[1]),
        }
    }

    pub fn outbound(&self, message: Message) -> Mad {
        let remote = match message {
            Message::Req => 0,
            _ => self.peer_cm_id(),
        };
        self.mad(message, self.qpns(), [OWN_ADDRESS, PEER_ADDRESS])
            .ids(self.sl_cm_id, remote)
    }

    pub fn inbound(&self, message: Message, port: &Port) -> Mad {
        let [own_qpn, peer_qpn] = self.qpns();
        self.mad(message, [peer_qpn, own_qpn], [PEER_ADDRESS, OWN_ADDRESS])
            .ids(self.peer_cm_id(), self.pv_cm_id.unwrap_or(0))
            .with_any(Field::Guid, PEER_GUID)
            .with_any(Field::Target, port.guid(self.function))
    }

    fn next_packet(&self, port: &Port) -> Packet {
        let message = LIFE[self.sent];
        // The end that connected also disconnects.
        let from_active_end = matches!(message, Message::Req | Message::Rtu | Message::Dreq);
        match from_active_end == self.active {
            true => Packet::Out(self.function, self.outbound(message)),
            false => Packet::In(self.inbound(message, port)),
        }
    }

    /// A LAP each way, which is translated but changes no state.
    fn probes(&self, port: &Port) -> [Packet; 2] {
        [
            Packet::Out(self.function, self.outbound(Message::Lap)),
            Packet::In(self.inbound(Message::Lap, port)),
        ]
    }

    fn accept(&mut self, packet: &Packet, answer: &Answer) -> Result<()> {
        let right = match packet {
            _ if answer.status != 0 => false,
            Packet::Out(..) => {
                *self.pv_cm_id.get_or_insert(answer.mad.local()) == answer.mad.local()
            }
            Packet::In(mad) => {
                (mad.message() == Message::Req || answer.mad.remote() == self.sl_cm_id)
                    && answer.function.is_none_or(|to| to == self.function.into())
            }
        };
        ensure!(right, "{self:?}: {packet:?} became {answer:?}");
        Ok(())
    }
}

/// Sends one message for each connection that has sent fewer than `stage`.
fn step(port: &mut Port, connections: &mut [Connection], stage: Stage) -> Result<()> {
    let numbered = connections.iter_mut().enumerate();
    let mut due: Vec<_> = numbered
        .filter_map(|(n, c)| (c.sent < stage.messages(n)).then_some(c))
        .collect();
    for batch in due.chunks_mut(BATCH) {
        let packets: Vec<Packet> = batch.iter().map(|c| c.next_packet(port)).collect();
        let answers = port.send(&packets)?;
        for ((connection, packet), answer) in batch.iter_mut().zip(&packets).zip(&answers) {
            connection.accept(packet, answer)?;
            connection.sent += 1;
        }
    }
    Ok(())
}

pub fn advance(port: &mut Port, connections: &mut [Connection], stage: Stage) -> Result<()> {
    for _ in LIFE {
        step(port, connections, stage)?;
    }
    let mut seen = HashSet::new();
    for id in connections.iter().filter_map(|c| c.pv_cm_id) {
        ensure!(seen.insert(id), "two connections have wire id {id:#x}");
    }
    Ok(())
}

/// How many of the connections still translate. One that does so one way only is an error.
pub fn count_mapped(port: &mut Port, connections: &mut [Connection]) -> Result<usize> {
    let mut mapped = 0;
    for batch in connections.chunks_mut(BATCH) {
        let packets: Vec<Packet> = batch.iter().flat_map(|c| c.probes(port)).collect();
        let answers = port.send(&packets)?;
        let pairs = packets.chunks(2).zip(answers.chunks(2));
        for (connection, (packets, answers)) in batch.iter_mut().zip(pairs) {
            if answers.iter().any(|answer| answer.status == 0) {
                connection.accept(&packets[0], &answers[0])?;
                connection.accept(&packets[1], &answers[1])?;
                mapped += 1;
            }
        }
    }
    Ok(mapped)
}

/// Keeps one connection at each stage of its life while `flag` exists, and returns how many
/// have been through all of it.
pub fn churn(port: &mut Port, new: impl Iterator<Item = Connection>, flag: &Path) -> Result<usize> {
    let mut live = Vec::new();
    let mut count = 0;
    for connection in new.take_while(|_| flag.exists()) {
        live.push(connection);
        count += 1;
        step(port, &mut live, Stage::Drep)?;
        live.retain(|connection| connection.sent < LIFE.len());
        thread::sleep(CHURN_PAUSE);
    }
    advance(port, &mut live, Stage::Drep)?;
    Ok(count)
}

pub fn save(path: &Path, connections: &[Connection]) -> Result<()> {
    let mut text = String::new();
    for c in connections {
        let pv_cm_id = c.pv_cm_id.map_or("-".into(), |id| id.to_string());
        let (function, sl_cm_id, active, sent) = (c.function, c.sl_cm_id, c.active, c.sent);
        writeln!(text, "{function} {sl_cm_id} {pv_cm_id} {active} {sent}")?;
    }
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

pub fn load(path: &Path) -> Result<Vec<Connection>> {
    let parse = |line: &str| {
        let [function, sl_cm_id, pv_cm_id, active, sent] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("'{line}' is not a connection");
        };
        Ok(Connection {
            function: function.parse()?,
            sl_cm_id: sl_cm_id.parse()?,
            active: active.parse()?,
            sent: sent.parse()?,
            pv_cm_id: (pv_cm_id != "-").then(|| pv_cm_id.parse()).transpose()?,
        })
    };
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let connections: Result<Vec<_>> = text.lines().map(parse).collect();
    connections.with_context(|| format!("{name} was not written by 'cm-traffic open'"))
}
