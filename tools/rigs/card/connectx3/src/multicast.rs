// SPDX-License-Identifier: GPL-2.0

//! The table that steers multicast datagrams to queue pairs.
//!
//! It is a chained hash table that the driver maintains; the card hashes and looks up.

use crate::{
    card::Card,
    command::{index, Command, Outcome},
    firmware::{Settings, LOG_GROUPS},
    layout::{Field, GidField},
    packet::Packet,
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

/// Entries by their index. One that was never written is empty.
#[derive(Default)]
pub struct Steering(BTreeMap<u32, Vec<u8>>);

impl Steering {
    fn find(&self, bucket: u32, gid: u128) -> Option<&Vec<u8>> {
        let next = |entry: &&Vec<u8>| match entry::NEXT.get(entry) {
            0 => None,
            next => self.0.get(&next),
        };
        iter::successors(self.0.get(&bucket), next)
            // The chain may be a loop.
            .take(self.0.len())
            .find(|entry| entry::GID.get(entry) == gid)
    }
}

impl Card {
    fn bucket(&self, gid: u128) -> u32 {
        let bytes = gid.to_be_bytes().into_iter();
        let hash = bytes.fold(0u32, |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        hash % (1 << self.hca.settings.get(Settings::LOG_GROUP_BUCKETS))
    }

    fn group_entry_size(&self) -> usize {
        let size = 1usize << self.hca.settings.get(Settings::LOG_GROUP_ENTRY_SIZE);
        size.clamp(entry::MEMBERS, entry::MAX_SIZE)
    }

    pub(crate) fn hash_mgid(&self, command: &Command) -> Outcome<u64> {
        let gid = u128::from_be_bytes(self.mailbox(command)?);
        Ok(self.bucket(gid).into())
    }

    pub(crate) fn read_group(&self, command: &Command) -> Outcome {
        match self
            .hca
            .steering
            .0
            .get(&index(command.modifier, LOG_GROUPS)?)
        {
            Some(entry) => self.reply(command, entry),
            None => self.reply(command, &vec![0; self.group_entry_size()]),
        }
    }

    pub(crate) fn write_group(&mut self, command: &Command) -> Outcome {
        let number = index(command.modifier, LOG_GROUPS)?;
        let mailbox: [u8; entry::MAX_SIZE] = self.mailbox(command)?;
        let entry = mailbox[..self.group_entry_size()].into();
        self.hca.steering.0.insert(number, entry);
        Ok(())
    }

    pub(crate) fn multicast(&mut self, packet: &Packet) {
        let gid = packet.route.map(|route| route.destination);
        let Some(entry) = gid.and_then(|gid| self.hca.steering.find(self.bucket(gid), gid)) else {
            return;
        };
        let members: Vec<u32> = entry[entry::MEMBERS..]
            .chunks_exact(entry::MEMBER_SIZE)
            .take(entry::MEMBER_COUNT.get(entry) as usize)
            .filter_map(|member| {
                let qpn = entry::MEMBER_QP.get(member);
                let is_blocked = entry::MEMBER_BLOCKS_LOOPBACK.is_set(member);
                (qpn != packet.source_qp || !is_blocked).then_some(qpn)
            })
            .collect();
        for qpn in members {
            self.receive_datagram(qpn, packet);
        }
    }
}
