// SPDX-License-Identifier: GPL-2.0

//! What the kernel says about a load or an unload.
//!
//! The log is the only place that has the cause of a refusal.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use super::{Host, MODULE};

/// `/dev/kmsg` refuses a read that is shorter than the record.
const LONGEST_RECORD: usize = 8192;

pub struct KernelLog {
    file: Option<BufReader<File>>,
    has_gap: bool,
}

impl KernelLog {
    /// Starts at the log's end. If it cannot be opened, as in a container, it stays empty.
    pub fn follow(host: &Host) -> Self {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(host.path("dev/kmsg"))
            .and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file));
        let file = (file.ok()).map(|file| BufReader::with_capacity(LONGEST_RECORD, file));
        Self {
            has_gap: file.is_none(),
            file,
        }
    }

    /// Whether every line so far has been seen.
    pub fn is_whole(&self) -> bool {
        !self.has_gap
    }

    /// The new lines about the module, without those about taint, single MADs and entries.
    pub fn news(&mut self) -> Vec<String> {
        let mut news = Vec::new();
        for record in self.file.iter_mut().flat_map(BufRead::lines) {
            match record {
                Ok(record) => news.extend(about_module(&record).map(str::to_owned)),
                // The kernel overwrote some records before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.has_gap = true,
                Err(_) => break,
            }
        }
        news
    }
}

fn about_module(record: &str) -> Option<&str> {
    let (_, message) = record.split_once(';')?;
    let own = message.strip_prefix(MODULE)?.strip_prefix(": ")?;
    let routine = [": dropped ", ": function ", "taint"];
    (!routine.iter().any(|words| own.contains(words))).then_some(own)
}
