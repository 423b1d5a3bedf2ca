// SPDX-License-Identifier: GPL-2.0

//! Reads the model's captures, so that a short test can do without Wireshark.

use crate::describe;
use anyhow::{bail, Result};
use std::{
    fs,
    io::{self, Write},
};
use wire::Link;

const FILE_HEADER: usize = 24;
const FILE_LINK_TYPE: usize = 20;
const RECORD_HEADER: usize = 16;
const RECORD_LENGTH: usize = 8;
const ERF_HEADER: usize = 16;
const LRH_DESTINATION: usize = 2;
const LRH_SOURCE: usize = 6;
const CRCS: usize = 6;
const ICRC: usize = 4;
const ETHER_TYPE: usize = 12;
const VLAN_TAG: usize = 4;
const TYPE_VLAN: u16 = 0x8100;
const TYPE_ROCE: u16 = 0x8915;

fn be16(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn le32(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn infiniband_line(record: &[u8]) -> Option<String> {
    let (packet, _) = record.get(ERF_HEADER..)?.split_last_chunk::<CRCS>()?;
    let (headers, mad) = packet.split_last_chunk::<{ mad::SIZE }>()?;
    let (source, destination) = (be16(headers, LRH_SOURCE)?, be16(headers, LRH_DESTINATION)?);
    Some(format!("{source} {destination} {}", describe(mad)?))
}

/// RoCE has no LIDs, so both ends are given as the port's on InfiniBand.
fn ethernet_line(frame: &[u8]) -> Option<String> {
    let is_tagged = be16(frame, ETHER_TYPE)? == TYPE_VLAN;
    let ether_type = be16(frame, ETHER_TYPE + if is_tagged { VLAN_TAG } else { 0 })?;
    let (packet, _) = frame
        .split_last_chunk::<ICRC>()
        .filter(|_| ether_type == TYPE_ROCE)?;
    Some(format!("1 1 {}", describe(packet.last_chunk()?)?))
}

/// Prints the source LID, the destination LID and a description of each CM message.
pub fn list(path: &str) -> Result<()> {
    let file = fs::read(path)?;
    let line = match le32(&file, FILE_LINK_TYPE) {
        Some(link) if link == Link::InfiniBand as usize => infiniband_line,
        Some(link) if link == Link::Ethernet as usize => ethernet_line,
        _ => bail!("this is no capture of InfiniBand or Ethernet"),
    };

    let mut out = io::stdout().lock();
    let mut rest = &file[FILE_HEADER..];
    while let Some((record, next)) =
        le32(rest, RECORD_LENGTH).and_then(|length| rest.split_at_checked(RECORD_HEADER + length))
    {
        if let Some(line) = line(&record[RECORD_HEADER..]) {
            writeln!(out, "{line}")?;
        }
        rest = next;
    }
    Ok(())
}
