// SPDX-License-Identifier: GPL-2.0

//! What the kernel says about a load or an unload.
//!
//! The log is the only place that has the cause of a refusal, or the result of a hand-back.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use crate::host::{Host, MODULE};

/// `/dev/kmsg` refuses a read that is shorter than the record.
const LONGEST_RECORD: usize = 8192;

pub struct KernelLog(Option<BufReader<File>>);

impl KernelLog {
    /// Starts at the log's end. If it cannot be opened, as in a container, it stays empty.
    pub fn follow(host: &Host) -> Self {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(host.path("dev/kmsg"))
            .and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file));
        Self((file.ok()).map(|file| BufReader::with_capacity(LONGEST_RECORD, file)))
    }

    /// The new lines about the module, without those about taint, single MADs and entries.
    pub fn news(&mut self) -> Vec<String> {
        let mut news = Vec::new();
        for record in self.0.iter_mut().flat_map(BufRead::lines) {
            match record {
                Ok(record) => news.extend(about_module(&record).map(str::to_owned)),
                // The kernel overwrote some records before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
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
