// SPDX-License-Identifier: GPL-2.0

//! Saves MADs as InfiniBand packets. The handlers see no headers, so these are made up.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use capture::{Datagram, Link};
use protocol::Mad;

const DEFAULT_PKEY: u16 = 0xffff;
/// The queue pair of the general services, and its well-known key.
const GSI_QP: u32 = 1;
const GSI_QKEY: u32 = 0x8001_0000;

pub struct Capture {
    path: PathBuf,
    file: capture::Capture,
    /// When the trace's clock read 0.
    epoch: SystemTime,
}

impl Capture {
    pub fn create(path: &Path, epoch: SystemTime) -> Result<Self> {
        let file = File::create(path).and_then(|it| capture::Capture::new(it, Link::InfiniBand));
        Ok(Self {
            path: path.into(),
            file: file.with_context(|| cannot_write(path))?,
            epoch,
        })
    }

    pub(crate) fn add(
        &mut self,
        time: Duration,
        (source_lid, destination_lid): (u16, u16),
        mad: &[u8; Mad::SIZE],
    ) -> Result<()> {
        let time = (self.epoch + time).duration_since(SystemTime::UNIX_EPOCH)?;
        let datagram = Datagram {
            source_lid,
            destination_lid,
            grh: None,
            pkey: DEFAULT_PKEY,
            source_qp: GSI_QP,
            destination_qp: GSI_QP,
            qkey: GSI_QKEY,
            payload: mad,
        };
        (self.file.record_at(time, &datagram.packet())).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
