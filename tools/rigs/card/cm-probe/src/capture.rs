// SPDX-License-Identifier: GPL-2.0

//! Reads the model's captures, so that a short test can do without Wireshark.

use crate::describe;
use anyhow::{ensure, Result};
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

fn le32(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn line(packet: &[u8]) -> Option<String> {
    let (packet, _) = packet.split_last_chunk::<CRCS>()?;
    let (headers, mad) = packet.split_last_chunk::<{ mad::SIZE }>()?;
    let lid = |at| Some(u16::from_be_bytes(*headers.get(at..)?.first_chunk()?));
    let (source, destination) = (lid(LRH_SOURCE)?, lid(LRH_DESTINATION)?);
    Some(format!("{source} {destination} {}", describe(mad)?))
}

/// Prints the source LID, the destination LID and a description of each CM message.
pub fn list(path: &str) -> Result<()> {
    let file = fs::read(path)?;
    let is_infiniband = le32(&file, FILE_LINK_TYPE) == Some(Link::InfiniBand as usize);
    ensure!(is_infiniband, "this is no capture of InfiniBand");

    let mut out = io::stdout().lock();
    let mut rest = &file[FILE_HEADER..];
    while let Some((record, next)) =
        le32(rest, RECORD_LENGTH).and_then(|length| rest.split_at_checked(RECORD_HEADER + length))
    {
        if let Some(line) = record.get(RECORD_HEADER + ERF_HEADER..).and_then(line) {
            writeln!(out, "{line}")?;
        }
        rest = next;
    }
    Ok(())
}
