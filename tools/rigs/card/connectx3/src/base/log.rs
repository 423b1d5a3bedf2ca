// SPDX-License-Identifier: GPL-2.0

//! The model's messages, at a rate that no guest can raise.

use std::{
    fmt::Arguments,
    io::{self, Write},
    time::{Duration, Instant},
};

const WINDOW: Duration = Duration::from_secs(5);
const LINES_PER_WINDOW: u32 = 20;

pub struct Log {
    verbose: bool,
    start: Instant,
    window_start: Instant,
    lines: u32,
}

impl Log {
    pub fn new(verbose: bool, now: Instant) -> Self {
        Self {
            verbose,
            start: now,
            window_start: now,
            lines: 0,
        }
    }

    pub fn note(&mut self, now: Instant, message: Arguments) {
        if now - self.window_start >= WINDOW {
            (self.window_start, self.lines) = (now, 0);
        }
        self.lines = self.lines.saturating_add(1);
        if self.verbose || self.lines <= LINES_PER_WINDOW {
            self.print(now, message);
        } else if self.lines == LINES_PER_WINDOW + 1 {
            self.print(now, format_args!("too many messages; leaving some out"));
        }
    }

    /// Prints only if asked to be verbose, and then without limit.
    pub fn trace(&self, now: Instant, message: Arguments) {
        if self.verbose {
            self.print(now, message);
        }
    }

    fn print(&self, now: Instant, message: Arguments) {
        // The test harness captures only the print macros, which panic on an error.
        if cfg!(test) {
            return;
        }
        let line = format!("[{:9.3}] {message}\n", (now - self.start).as_secs_f64());
        // A full disk or a closed pipe is no reason to stop the card.
        let _ = io::stderr().write_all(line.as_bytes());
    }
}
