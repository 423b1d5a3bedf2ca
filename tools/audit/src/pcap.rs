// SPDX-License-Identifier: GPL-2.0

//! Saves MADs as InfiniBand packets. The handlers see no headers, so these are made up.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use capture::{Datagram, Link};
use protocol::Mad;

const DEFAULT_PKEY: u16 = 0xffff;
/// The queue pair of the general services, and its well-known key.
const GSI_QP: u32 = 1;
const GSI_QKEY: u32 = 0x8001_0000;

/// How many bytes are gathered for one write.
const BATCH_SIZE: usize = 64 << 10;

/// A failed write ends the capture, and never the audit.
pub struct Capture {
    path: PathBuf,
    file: File,
    /// Whole records that are not written yet.
    batch: capture::Capture<Vec<u8>>,
    /// When the trace's clock read 0.
    epoch: SystemTime,
    added_mads: u64,
    saved_mads: u64,
    saved_bytes: u64,
    error: Option<io::Error>,
}

impl Capture {
    pub fn create(path: &Path, epoch: SystemTime) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            file: File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            batch: capture::Capture::new(Vec::new(), Link::InfiniBand)?,
            epoch,
            added_mads: 0,
            saved_mads: 0,
            saved_bytes: 0,
            error: None,
        })
    }

    pub(crate) fn add(
        &mut self,
        time: Duration,
        (source_lid, destination_lid): (u16, u16),
        mad: &[u8; Mad::SIZE],
    ) {
        if self.error.is_some() {
            return;
        }
        let time = (self.epoch + time).duration_since(SystemTime::UNIX_EPOCH);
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
        (self
            .batch
            .record_at(time.unwrap_or_default(), &datagram.packet()))
        .expect("a vector takes every write");
        self.added_mads += 1;
        if self.batch.get_mut().len() >= BATCH_SIZE {
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        if self.error.is_some() {
            return;
        }
        let batch = self.batch.get_mut();
        match self.file.write_all(batch) {
            Ok(()) => {
                self.saved_bytes += batch.len() as u64;
                self.saved_mads = self.added_mads;
            }
            Err(error) => {
                // The file is to end with a whole record. A pipe or a device cannot be cut.
                let _ = self.file.set_len(self.saved_bytes);
                self.error = Some(error);
            }
        }
        batch.clear();
    }

    /// Says why the file is not complete, if it is not.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.flush();
        let (path, saved) = (self.path.display(), self.saved_mads);
        (self.error).map(|error| format!("cannot write {path} beyond message {saved}: {error}"))
    }
}
