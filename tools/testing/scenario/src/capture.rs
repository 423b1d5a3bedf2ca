// SPDX-License-Identifier: GPL-2.0

//! Finds the CM MADs in a pcap or pcapng file, which may be compressed.

mod packet;

use anyhow::{anyhow, bail, ensure, Result};
use mad::Mad;
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

pub use packet::End;

/// Far more than any block that holds one packet.
const BUFFER_SIZE: usize = 1 << 22;
const MAX_INTERFACES: usize = 65_536;

const NOT_A_CAPTURE: &str = "this is not a pcap or pcapng file, plain or in gzip, xz or zstd";

/// A CM MAD as it was on the wire.
#[derive(Clone, Debug, PartialEq)]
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
    ticks_per_second: u128,
    offset_seconds: i64,
}

impl Interface {
    fn time(&self, ticks: u64) -> Duration {
        let micros = u128::from(ticks) * 1_000_000 / self.ticks_per_second;
        let offset = self.offset_seconds.saturating_mul(1_000_000);
        Duration::from_micros((micros as u64).saturating_add_signed(offset))
    }
}

/// Fills each buffer, as the parser expects of its first read, and takes an error for the end.
struct UntilError<'a, R> {
    inner: R,
    error: &'a mut Option<io::Error>,
}

impl<R: Read> Read for UntilError<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() && self.error.is_none() {
            match self.inner.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) => *self.error = Some(error),
            }
        }
        Ok(filled)
    }
}

/// What takes each MAD, and may end the reading with an error.
pub type Sink<'a> = &'a mut dyn FnMut(Captured) -> Result<()>;

/// Gives `sink` each MAD, of which there is at least one. Returns warnings of what was not read.
pub fn read(file: impl Read + Send, sink: Sink<'_>) -> Result<Vec<String>> {
    let inner = match niffler::send::get_reader(Box::new(file)) {
        Ok((plain, _)) => plain,
        Err(niffler::Error::IOError(error)) => bail!(error),
        Err(_) => bail!(NOT_A_CAPTURE),
    };
    let mut frames = Frames {
        count: 0,
        interfaces: Vec::new(),
        sink,
        last_mad_time: None,
        skipped: BTreeMap::new(),
    };
    let mut error = None;
    let is_whole = frames.read(UntilError {
        inner,
        error: &mut error,
    });

    let last = frames.count;
    let is_whole = match error {
        Some(error) if error.kind() == io::ErrorKind::UnexpectedEof && last > 0 => {
            is_whole.map(|_| false)?
        }
        Some(error) => bail!("the file is damaged or cut short after frame {last}: {error}"),
        None => is_whole?,
    };
    let cut = (!is_whole).then(|| format!("the file is cut short after frame {last}"));
    let skipped = frames.skipped.iter().map(|(link, count)| {
        format!(
            "skipped {count} frames of link type {link}, which is not Ethernet, IP or InfiniBand"
        )
    });
    let warnings: Vec<_> = skipped.take(10).chain(cut).collect();

    if frames.last_mad_time.is_none() {
        let lack = ["the capture has no CM MAD".to_owned()];
        bail!([&lack[..], &warnings].concat().join("; "));
    }
    Ok(warnings)
}

struct Frames<'a> {
    count: usize,
    interfaces: Vec<Interface>,
    sink: Sink<'a>,
    last_mad_time: Option<Duration>,
    /// How many, by link type.
    skipped: BTreeMap<i32, usize>,
}

impl Frames<'_> {
    /// Returns whether the last record is whole.
    fn read(&mut self, file: impl Read + Send) -> Result<bool> {
        let mut reader =
            pcap_parser::create_reader(BUFFER_SIZE, file).map_err(|_| anyhow!(NOT_A_CAPTURE))?;
        loop {
            match reader.next() {
                Ok((length, block)) => {
                    self.take(&block)?;
                    reader.consume(length);
                }
                Err(PcapError::Eof) => return Ok(true),
                Err(PcapError::UnexpectedEof) => return Ok(false),
                Err(PcapError::Incomplete(_)) => {
                    reader.refill().map_err(|error| anyhow!("{error}"))?
                }
                Err(_) => bail!("the file is damaged after frame {}", self.count),
            }
        }
    }

    fn take(&mut self, block: &PcapBlockOwned<'_>) -> Result<()> {
        match block {
            PcapBlockOwned::LegacyHeader(header) => {
                let digits = if header.is_nanosecond_precision() {
                    9
                } else {
                    6
                };
                self.describe(header.network, digits, 0)
            }
            PcapBlockOwned::Legacy(packet) => {
                let whole = u64::from(packet.ts_sec) * self.interfaces[0].ticks_per_second as u64;
                self.frame(0, Some(whole + u64::from(packet.ts_usec)), packet.data)
            }
            PcapBlockOwned::NG(Block::SectionHeader(_)) => {
                self.interfaces.clear();
                Ok(())
            }
            PcapBlockOwned::NG(Block::InterfaceDescription(interface)) => self.describe(
                interface.linktype,
                interface.if_tsresol,
                interface.if_tsoffset,
            ),
            PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => {
                let ticks = (u64::from(packet.ts_high) << 32) | u64::from(packet.ts_low);
                let data = packet
                    .data
                    .get(..packet.caplen as usize)
                    .unwrap_or(packet.data);
                self.frame(packet.if_id as usize, Some(ticks), data)
            }
            PcapBlockOwned::NG(Block::SimplePacket(packet)) => self.frame(0, None, packet.data),
            PcapBlockOwned::NG(_) => Ok(()),
        }
    }

    /// `resolution` is a negative power of ten or, with its top bit set, of two. pcap-parser's own
    /// reading of it refuses every power of two.
    fn describe(&mut self, link: Linktype, resolution: u8, offset_seconds: i64) -> Result<()> {
        let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
        let count = self.interfaces.len();
        ensure!(
            count < MAX_INTERFACES,
            "a capture may have at most {MAX_INTERFACES} interfaces"
        );
        self.interfaces.push(Interface {
            link,
            ticks_per_second: base.saturating_pow((resolution & 0x7f).into()),
            offset_seconds,
        });
        Ok(())
    }

    fn frame(&mut self, interface: usize, ticks: Option<u64>, data: &[u8]) -> Result<()> {
        self.count += 1;
        let frame = self.count;
        let Some(interface) = self.interfaces.get(interface) else {
            bail!("frame {frame} is from an interface that the file does not describe");
        };
        let Some(link) = packet::Link::new(interface.link) else {
            *self.skipped.entry(interface.link.0 & 0xffff).or_default() += 1;
            return Ok(());
        };
        let found = link
            .find_mad(data)
            .map_err(|cause| anyhow!("frame {frame}: {cause}"))?;
        if let Some((from, to, mad)) = found {
            let previous = self.last_mad_time.unwrap_or_default();
            let time = ticks.map_or(previous, |ticks| interface.time(ticks));
            self.last_mad_time = Some(time);
            (self.sink)(Captured {
                frame,
                time,
                from,
                to,
                mad,
            })?;
        }
        Ok(())
    }
}
