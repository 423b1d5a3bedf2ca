// SPDX-License-Identifier: GPL-2.0

//! Finds the CM MADs in a pcap or pcapng file.

mod packet;

use anyhow::{anyhow, bail, Result};
use mad::Mad;
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError};
use std::io::Read;
use std::time::Duration;

pub use packet::End;

/// Far more than any block that holds one packet.
const BUFFER_SIZE: usize = 1 << 22;

/// A CM MAD as it was on the wire.
#[derive(Clone, Debug)]
pub struct Captured {
    /// Counted from 1, as in Wireshark.
    pub frame: usize,
    pub time: Duration,
    pub from: End,
    pub to: End,
    pub mad: Mad,
}

struct Interface {
    link: Linktype,
    ticks_per_second: u64,
}

pub fn read(file: impl Read + Send) -> Result<Vec<Captured>> {
    let mut reader = pcap_parser::create_reader(BUFFER_SIZE, file)
        .map_err(|_| anyhow!("this is not a pcap or pcapng file"))?;
    let (mut interfaces, mut mads, mut frame) = (Vec::new(), Vec::new(), 0);

    loop {
        let (length, block) = match reader.next() {
            Ok(next) => next,
            Err(PcapError::Eof) => return Ok(mads),
            Err(PcapError::Incomplete(_)) => match reader.refill() {
                Ok(()) => continue,
                Err(error) => bail!("cannot read on after frame {frame}: {error}"),
            },
            Err(_) => bail!("the file is damaged or cut short after frame {frame}"),
        };
        if let Some((interface, ticks, data)) = packet_of(&block, &mut interfaces) {
            frame += 1;
            let Some(interface) = interfaces.get(interface) else {
                bail!("frame {frame} is from an interface that the file does not describe");
            };
            let found = packet::find_mad(interface.link, data)
                .map_err(|cause| anyhow!("frame {frame}: {cause}"))?;
            let micros = u128::from(ticks) * 1_000_000 / u128::from(interface.ticks_per_second);
            mads.extend(found.map(|(from, to, mad)| Captured {
                frame,
                time: Duration::from_micros(micros as u64),
                from,
                to,
                mad,
            }));
        }
        reader.consume(length);
    }
}

/// A block's interface, time and packet. Other blocks may describe the interfaces.
fn packet_of<'a>(
    block: &PcapBlockOwned<'a>,
    interfaces: &mut Vec<Interface>,
) -> Option<(usize, u64, &'a [u8])> {
    match block {
        PcapBlockOwned::LegacyHeader(header) => interfaces.push(Interface {
            link: header.network,
            ticks_per_second: match header.is_nanosecond_precision() {
                true => 1_000_000_000,
                false => 1_000_000,
            },
        }),
        PcapBlockOwned::Legacy(packet) => {
            let whole = u64::from(packet.ts_sec) * interfaces.first()?.ticks_per_second;
            return Some((0, whole + u64::from(packet.ts_usec), packet.data));
        }
        PcapBlockOwned::NG(Block::SectionHeader(_)) => interfaces.clear(),
        PcapBlockOwned::NG(Block::InterfaceDescription(description)) => {
            interfaces.push(Interface {
                link: description.linktype,
                ticks_per_second: description.ts_resolution()?,
            })
        }
        PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => {
            let ticks = (u64::from(packet.ts_high) << 32) | u64::from(packet.ts_low);
            let data = packet.data.get(..packet.caplen as usize)?;
            return Some((packet.if_id as usize, ticks, data));
        }
        PcapBlockOwned::NG(Block::SimplePacket(packet)) => return Some((0, 0, packet.data)),
        PcapBlockOwned::NG(_) => {}
    }
    None
}
