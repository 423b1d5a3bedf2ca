// SPDX-License-Identifier: GPL-2.0

//! The kernel's log, which is the only place that has the cause of a refusal.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::iter;
use std::os::unix::fs::OpenOptionsExt;

use super::{Host, MODULE};

/// `/dev/kmsg` refuses a read that is shorter than the record.
const LONGEST_RECORD: usize = 8192;

pub struct KernelLog {
    file: Option<BufReader<File>>,
    has_gap: bool,
}

/// Every message that the log still holds, if it may be read.
pub fn all(host: &Host) -> Option<impl Iterator<Item = String>> {
    let mut log = KernelLog::open(host, SeekFrom::Start(0));
    log.is_whole()
        .then(|| iter::from_fn(move || log.next_message()))
}

impl KernelLog {
    /// Starts at the log's end. If it cannot be opened, as in a container, it stays empty.
    pub fn follow(host: &Host) -> Self {
        Self::open(host, SeekFrom::End(0))
    }

    fn open(host: &Host, start: SeekFrom) -> Self {
        let open = || -> io::Result<_> {
            let mut file = OpenOptions::new()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(host.path("dev/kmsg"))?;
            file.seek(start)?;
            Ok(BufReader::with_capacity(LONGEST_RECORD, file))
        };
        let file = open().ok();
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
        iter::from_fn(|| self.next_message())
            .filter_map(|message| about_module(&message).map(str::to_owned))
            .collect()
    }

    fn next_message(&mut self) -> Option<String> {
        for record in self.file.as_mut()?.lines() {
            match record {
                // The lines of a record's dictionary begin with a space.
                Ok(record) if record.starts_with(' ') => {}
                Ok(record) => return Some(record.split_once(';')?.1.into()),
                // The kernel overwrote some records before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.has_gap = true,
                Err(_) => break,
            }
        }
        None
    }
}

fn about_module(message: &str) -> Option<&str> {
    let own = message.strip_prefix(MODULE)?.strip_prefix(": ")?;
    let routine = [": dropped ", ": function ", "taint"];
    (!routine.iter().any(|words| own.contains(words))).then_some(own)
}
