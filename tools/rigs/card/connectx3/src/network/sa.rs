// SPDX-License-Identifier: GPL-2.0

//! The subnet administrator (SA): paths, alias GUIDs and multicast groups.

use crate::{
    base::{
        layout::{fill, Field, GidField},
        limits::MAX_PORTS,
    },
    network::{
        packet::{
            mad::{self, Mad},
            Local, Packet, Route,
        },
        port::{self, Port, GUIDS_PER_BLOCK},
    },
};
use std::{collections::BTreeMap, time::Duration};
use wire::Link;

pub const CLASS: u32 = 0x03;
pub const DELETE: u32 = 0x15;
pub const CLASS_PORT_INFO: u32 = 0x01;
pub const GUID_INFO_RECORD: u32 = 0x30;
pub const PATH_RECORD: u32 = 0x35;
pub const MEMBER_RECORD: u32 = 0x38;

/// mlx4_ib's `set_guid_rec` writes to its request after sending it, and the answer frees that
/// request. So an answer leaves a slow guest time to finish, within the second that it waits.
pub const ALIAS_DELAY: Duration = Duration::from_millis(400);

/// A bit for each field of the record that the request gives.
pub const COMPONENTS: Field = Field::be64(48);
pub const RECORD: usize = 56;

/// A value's top two bits, which say that it is exact and no bound.
const EXACTLY: u64 = 2 << 6;
const RATE_20_GBPS: u64 = 6;

enum Refusal {
    Unsupported = mad::UNSUPPORTED as isize,
    NoResources = 0x0100,
    Invalid = 0x0200,
    NoRecords = 0x0300,
}

mod class_info {
    use super::Field;

    pub const BASE_VERSION: Field = Field::be8(0);
    pub const CLASS_VERSION: Field = Field::be8(1);
    pub const RESPONSE_TIME: Field = Field::be32(4).bits(0, 5);
}

pub mod path {
    use super::{Field, GidField};

    pub const DESTINATION: GidField = GidField(8);
    pub const SOURCE: GidField = GidField(24);
    pub const DESTINATION_LID: Field = Field::be16(40);
    pub const SOURCE_LID: Field = Field::be16(42);
    pub const HOP_LIMIT: Field = Field::be8(47);
    pub const REVERSIBLE: Field = Field::be8(49).bit(7);
    pub const PKEY: Field = Field::be16(50);
    pub const MTU: Field = Field::be8(54);
    pub const RATE: Field = Field::be8(55);
    pub const LIFETIME: Field = Field::be8(56);
}

pub mod alias {
    use super::Field;

    pub const BLOCK: Field = Field::be8(2);
    pub const GUIDS: usize = 8;
    pub const FIRST_COMPONENT: usize = 4;
    /// Those that the SA chooses are this plus their index.
    pub const ASSIGNED: u64 = 0x0014_0500_0000_0000;
}

pub mod member {
    use super::{Field, GidField};

    pub const GROUP: GidField = GidField(0);
    pub const PORT: GidField = GidField(16);
    pub const QKEY: Field = Field::be32(32);
    pub const LID: Field = Field::be16(36);
    pub const MTU: Field = Field::be8(38);
    pub const PKEY: Field = Field::be16(40);
    pub const RATE: Field = Field::be8(42);
    pub const LIFETIME: Field = Field::be8(43);
    pub const SCOPE: Field = Field::be8(48).bits(4, 4);
    pub const JOIN_STATE: Field = Field::be8(48).bits(0, 4);

    pub const GIVES_QKEY: u64 = 1 << 2;
    pub const IPOIB_QKEY: u64 = 0x0b1b;
    pub const LINK_LOCAL: u64 = 2;
    /// A group that the SA names is this plus its LID.
    pub const ASSIGNED: u128 = 0xff12_a01b_fe80 << 80;
    pub const MAX_GROUPS: u16 = 1024;
}

#[derive(Clone, Copy)]
struct Group {
    lid: u16,
    qkey: u64,
    /// The PF's driver joins once for all its functions, so only ports are members.
    join_states: [u64; MAX_PORTS],
}

/// Multicast groups by their GID. The first to join one creates it.
#[derive(Default)]
struct Groups(BTreeMap<u128, Group>);

impl Groups {
    fn join(&mut self, port: usize, record: &mut [u8], components: u64) -> Result<(), Refusal> {
        let mut gid = member::GROUP.get(record);
        let mut group = match self.0.get(&gid) {
            Some(&group) => group,
            None => self.new_group(record, components)?,
        };
        if gid == 0 {
            gid = member::ASSIGNED + u128::from(group.lid);
        }
        group.join_states[port] |= member::JOIN_STATE.get64(record);
        self.update(port, gid, group, record);
        Ok(())
    }

    fn leave(&mut self, port: usize, record: &mut [u8]) -> Result<(), Refusal> {
        let gid = member::GROUP.get(record);
        let mut group = *self.0.get(&gid).ok_or(Refusal::Invalid)?;
        group.join_states[port] &= !member::JOIN_STATE.get64(record);
        self.update(port, gid, group, record);
        Ok(())
    }

    fn new_group(&self, record: &[u8], components: u64) -> Result<Group, Refusal> {
        let mut taken: Vec<u16> = self.0.values().map(|group| group.lid).collect();
        taken.sort_unstable();
        let lid = (port::FIRST_MULTICAST_LID..port::FIRST_MULTICAST_LID + member::MAX_GROUPS)
            .find(|lid| taken.binary_search(lid).is_err())
            .ok_or(Refusal::NoResources)?;
        let qkey = match components & member::GIVES_QKEY {
            0 => member::IPOIB_QKEY,
            _ => member::QKEY.get64(record),
        };
        Ok(Group {
            lid,
            qkey,
            join_states: [0; MAX_PORTS],
        })
    }

    /// Stores the group, unless it is now empty, and describes it in `record`.
    fn update(&mut self, port: usize, gid: u128, group: Group, record: &mut [u8]) {
        match group.join_states {
            [0, 0] => self.0.remove(&gid),
            _ => self.0.insert(gid, group),
        };
        member::GROUP.set(record, gid);
        let values = [
            (member::QKEY, group.qkey),
            (member::LID, group.lid.into()),
            (member::MTU, EXACTLY | port::MTU_2048),
            (member::PKEY, port::DEFAULT_PKEY.into()),
            (member::RATE, EXACTLY | RATE_20_GBPS),
            (member::LIFETIME, EXACTLY | port::SUBNET_TIMEOUT),
            (member::SCOPE, member::LINK_LOCAL),
            (member::JOIN_STATE, group.join_states[port]),
        ];
        fill(record, &values);
    }
}

pub struct Answer {
    pub packet: Packet,
    pub delay: Option<Duration>,
    /// The block of the port's GUID table that the request changed.
    pub changed_block: Option<usize>,
}

pub struct Administrator {
    groups: Groups,
    /// Whether a path to or from an alias has a hop limit, and so its packets a GRH.
    pub global_routes: bool,
}

impl Default for Administrator {
    fn default() -> Self {
        Self {
            groups: Groups::default(),
            global_routes: true,
        }
    }
}

impl Administrator {
    /// Takes a port out of all groups.
    pub fn forget(&mut self, port: usize) {
        self.groups.0.retain(|_, group| {
            group.join_states[port] = 0;
            group.join_states != [0; MAX_PORTS]
        });
    }

    /// Answers a packet that a port sent to the subnet manager's LID.
    pub fn answer(&mut self, ports: &mut [Port], from: usize, request: &Packet) -> Option<Answer> {
        let mut mad = Mad::try_from(&request.payload[..]).ok()?;
        let method = mad::METHOD.get(&mad);
        if request.destination_qp != 1 || mad::CLASS.get(&mad) != CLASS || method >= mad::RESPONSE {
            return None;
        }
        let status = self
            .serve(ports, from, &mut mad)
            .err()
            .map_or(0, |why| why as u64);
        let method = mad::RESPONSE | if method == mad::SET { mad::GET } else { method };
        let header = [(mad::METHOD, method.into()), (mad::STATUS, status)];
        fill(&mut mad, &header);
        let packet = Packet {
            local: Local::between(port::SM_LID, ports[from].lid()),
            route: request.route.map(|route| Route {
                source: route.destination,
                destination: route.source,
                ..route
            }),
            pkey: port::DEFAULT_PKEY,
            source_qp: 1,
            destination_qp: request.source_qp,
            qkey: mad::QKEY,
            payload: mad.into(),
            ..Packet::default()
        };
        let is_alias = mad::ATTRIBUTE.get(&mad) == GUID_INFO_RECORD;
        let block = alias::BLOCK.get(&mad[RECORD..]) as usize;
        Some(Answer {
            packet,
            delay: is_alias.then_some(ALIAS_DELAY),
            changed_block: (is_alias && status == 0).then_some(block),
        })
    }

    fn serve(&mut self, ports: &mut [Port], from: usize, mad: &mut Mad) -> Result<(), Refusal> {
        let request = (mad::METHOD.get(mad), mad::ATTRIBUTE.get(mad));
        let components = COMPONENTS.get64(mad);
        let record = &mut mad[RECORD..];
        let is_own_port = ports[from].index_of(member::PORT.get(record)).is_some();
        match request {
            (mad::GET, CLASS_PORT_INFO) => {
                let values = [
                    (class_info::BASE_VERSION, 1),
                    (class_info::CLASS_VERSION, 2),
                    (class_info::RESPONSE_TIME, port::SUBNET_TIMEOUT),
                ];
                fill(record, &values);
                Ok(())
            }
            (mad::GET, PATH_RECORD) => self.find_path(ports, record),
            (method @ (mad::SET | DELETE), GUID_INFO_RECORD) => {
                change_aliases(&mut ports[from], record, components, method == mad::SET)
            }
            (mad::SET | DELETE, MEMBER_RECORD) if !is_own_port => Err(Refusal::Invalid),
            (mad::SET, MEMBER_RECORD) => self.groups.join(from, record, components),
            (DELETE, MEMBER_RECORD) => self.groups.leave(from, record),
            _ => Err(Refusal::Unsupported),
        }
    }

    fn find_path(&self, ports: &[Port], record: &mut [u8]) -> Result<(), Refusal> {
        let end = |gid: GidField| {
            let mut ports = ports.iter().filter(|port| port.carries(Link::InfiniBand));
            ports
                .find_map(|port| Some((port.lid(), port.index_of(gid.get(record))?)))
                .ok_or(Refusal::NoRecords)
        };
        let ((source_lid, source), (destination_lid, destination)) =
            (end(path::SOURCE)?, end(path::DESTINATION)?);
        let has_alias = [source, destination] != [0, 0];
        let values = [
            (path::DESTINATION_LID, destination_lid.into()),
            (path::SOURCE_LID, source_lid.into()),
            (path::HOP_LIMIT, (has_alias && self.global_routes).into()),
            (path::REVERSIBLE, 1),
            (path::PKEY, port::DEFAULT_PKEY.into()),
            (path::MTU, EXACTLY | port::MTU_4096),
            (path::RATE, EXACTLY | RATE_20_GBPS),
            (path::LIFETIME, EXACTLY | port::SUBNET_TIMEOUT),
        ];
        fill(record, &values);
        Ok(())
    }
}

/// Sets or deletes the GUIDs that `components` picks from a block. The SA chooses one that is
/// asked for as 0, and declines one that is in use by leaving 0 in its place.
fn change_aliases(
    port: &mut Port,
    record: &mut [u8],
    components: u64,
    set: bool,
) -> Result<(), Refusal> {
    let block = alias::BLOCK.get(record) as usize;
    if block >= port::GUIDS / GUIDS_PER_BLOCK {
        return Err(Refusal::Invalid);
    }
    let guids = &mut port.guids;
    for place in 0..GUIDS_PER_BLOCK {
        let index = block * GUIDS_PER_BLOCK + place;
        if index == 0 || components & (1 << (alias::FIRST_COMPONENT + place)) == 0 {
            continue;
        }
        let wanted = match Field::be64(alias::GUIDS + 8 * place).get64(record) {
            0 => alias::ASSIGNED + (port.index * port::GUIDS + index) as u64,
            guid => guid,
        };
        guids[index] = 0;
        if set && !guids.contains(&wanted) {
            guids[index] = wanted;
        }
    }
    port.report_guids(block, &mut record[alias::GUIDS..]);
    Ok(())
}
