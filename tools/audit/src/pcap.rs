// SPDX-License-Identifier: GPL-2.0

//! Saves MADs as InfiniBand packets. The handlers see no headers, so these are made up.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use protocol::Mad;

const MAGIC: u32 = 0xa1b2_c3d4;
const VERSION_2_4: u32 = 0x0004_0002;
const LINKTYPE_INFINIBAND: u32 = 247;

/// The base and the datagram transport headers of a UD send from QP1 to QP1.
const TRANSPORT: [u32; 5] = [0x6400_ffff, 1, 0, 0x8001_0000, 1];
const NEXT_IS_TRANSPORT: u16 = 2;
/// Wireshark checks neither.
const CRCS: [u8; 6] = [0; 6];
const PACKET_SIZE: u16 = (8 + size_of_val(&TRANSPORT) + Mad::SIZE + CRCS.len()) as u16;

pub struct Capture {
    path: PathBuf,
    file: BufWriter<File>,
    /// When the trace's clock read 0.
    epoch: SystemTime,
}

impl Capture {
    pub fn create(path: &Path, epoch: SystemTime) -> Result<Self> {
        let file = File::create(path).with_context(|| cannot_write(path))?;
        let mut capture = Self {
            path: path.into(),
            file: BufWriter::new(file),
            epoch,
        };
        let longest = PACKET_SIZE.into();
        let header = [MAGIC, VERSION_2_4, 0, 0, longest, LINKTYPE_INFINIBAND];
        capture.write(header.map(u32::to_le_bytes).as_flattened())?;
        capture.flush()?;
        Ok(capture)
    }

    pub(crate) fn add(
        &mut self,
        time: Duration,
        (from_lid, to_lid): (u16, u16),
        mad: &[u8; Mad::SIZE],
    ) -> Result<()> {
        let time = (self.epoch + time).duration_since(SystemTime::UNIX_EPOCH)?;
        let size = PACKET_SIZE.into();
        let record = [time.as_secs() as u32, time.subsec_micros(), size, size];
        let route = [NEXT_IS_TRANSPORT, to_lid, PACKET_SIZE / 4, from_lid];
        self.write(record.map(u32::to_le_bytes).as_flattened())?;
        self.write(route.map(u16::to_be_bytes).as_flattened())?;
        self.write(TRANSPORT.map(u32::to_be_bytes).as_flattened())?;
        self.write(mad)?;
        self.write(&CRCS)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        (self.file.write_all(bytes)).with_context(|| cannot_write(&self.path))
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.file.flush().with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
