// SPDX-License-Identifier: GPL-2.0

//! The table that steers multicast datagrams, and all Ethernet frames, to queue pairs.
//!
//! It is a chained hash table that the driver maintains; the card hashes and looks up.

use crate::{
    base::{
        command::{index, Command, Outcome},
        layout::{Field, GidField},
        limits::{LOG_GROUPS, MAX_PORTS},
    },
    bus::{functions::Bus, settings::Settings},
    network::{frame::Header, port::Port},
};
use std::{collections::BTreeMap, iter};

pub mod entry {
    use super::{Field, GidField};

    pub const MAX_SIZE: usize = 4096;
    pub const NEXT: Field = Field::be32(0x00).bits(6, 26);
    pub const MEMBER_COUNT: Field = Field::be32(0x04).bits(0, 24);
    pub const GID: GidField = GidField(0x10);
    pub const MEMBERS: usize = 0x20;

    pub const MEMBER_SIZE: usize = 4;
    pub const MEMBER_BLOCKS_LOOPBACK: Field = Field::be32(0).bit(30);
    pub const MEMBER_QP: Field = Field::be32(0).bits(0, 24);
}

/// WRITE_MCG's variant for the queue pairs that take whatever no entry names.
const WRITE_DEFAULT: u32 = 1;

#[derive(Default)]
pub struct Steering {
    /// By their index. One that was never written is empty.
    entries: BTreeMap<u32, Vec<u8>>,
    /// For each port, multicast and then unicast.
    defaults: [[Vec<u8>; 2]; MAX_PORTS],
}

fn bucket(bus: &Bus, gid: u128) -> u32 {
    let bytes = gid.to_be_bytes().into_iter();
    let hash = bytes.fold(0u32, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    });
    hash % (1 << bus.settings.get(Settings::LOG_GROUP_BUCKETS))
}

fn entry_size(bus: &Bus) -> usize {
    let size = 1usize << bus.settings.get(Settings::LOG_GROUP_ENTRY_SIZE);
    size.clamp(entry::MEMBERS, entry::MAX_SIZE)
}

/// An entry's queue pairs, less the sender if it wants none of its own.
fn members(entry: &[u8], sender: u32) -> Vec<u32> {
    let Some(list) = entry.get(entry::MEMBERS..) else {
        return Vec::new();
    };
    list.chunks_exact(entry::MEMBER_SIZE)
        .take(entry::MEMBER_COUNT.get(entry) as usize)
        .filter_map(|member| {
            let qpn = entry::MEMBER_QP.get(member);
            let is_blocked = entry::MEMBER_BLOCKS_LOOPBACK.is_set(member);
            (qpn != sender || !is_blocked).then_some(qpn)
        })
        .collect()
}

/// MGID_HASH.
pub fn hash(bus: &Bus, command: &Command) -> Outcome<u64> {
    Ok(bucket(bus, u128::from_be_bytes(bus.mailbox(command)?)).into())
}

/// What the table has in place of a GID for an Ethernet address.
pub fn ethernet_key(port: &Port, header: &Header) -> u128 {
    (u128::from(port.number()) << 80)
        | (u128::from(!header.is_multicast()) << 65)
        | u128::from(header.destination)
}

impl Steering {
    pub fn read(&self, bus: &Bus, command: &Command) -> Outcome {
        match self.entries.get(&index(command.modifier, LOG_GROUPS)?) {
            Some(entry) => bus.reply(command, entry),
            None => bus.reply(command, &vec![0; entry_size(bus)]),
        }
    }

    pub fn write(&mut self, bus: &Bus, command: &Command) -> Outcome {
        let mailbox: [u8; entry::MAX_SIZE] = bus.mailbox(command)?;
        let entry = mailbox[..entry_size(bus)].into();
        if command.variant == WRITE_DEFAULT {
            let port = index(
                (command.modifier >> 16).wrapping_sub(1),
                MAX_PORTS.ilog2().into(),
            )?;
            self.defaults[port as usize][(command.modifier >> 1) as usize & 1] = entry;
        } else {
            self.entries
                .insert(index(command.modifier, LOG_GROUPS)?, entry);
        }
        Ok(())
    }

    fn find(&self, bus: &Bus, gid: u128) -> Option<&Vec<u8>> {
        let next = |entry: &&Vec<u8>| match entry::NEXT.get(entry) {
            0 => None,
            next => self.entries.get(&next),
        };
        iter::successors(self.entries.get(&bucket(bus, gid)), next)
            // The chain may be a loop.
            .take(self.entries.len())
            .find(|entry| entry::GID.get(entry) == gid && entry::MEMBER_COUNT.is_set(entry))
    }

    pub fn group(&self, bus: &Bus, gid: u128, sender: u32) -> Vec<u32> {
        self.find(bus, gid)
            .map_or_else(Vec::new, |entry| members(entry, sender))
    }

    pub fn receivers(&self, bus: &Bus, port: &Port, header: &Header, sender: u32) -> Vec<u32> {
        let default = &self.defaults[port.index][usize::from(!header.is_multicast())];
        members(
            self.find(bus, ethernet_key(port, header))
                .unwrap_or(default),
            sender,
        )
    }
}
