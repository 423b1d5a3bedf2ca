// SPDX-License-Identifier: GPL-2.0

//! What the Soft-RoCE switch and the ConnectX-3 model share: rules that drop, delay or duplicate
//! chosen MADs, and capture files.
//!
//! ```
//! use mad::Message;
//! use wire::{Fate, Faults, Hop};
//!
//! let mut faults: Faults = "drop RTU at tunnel from 1 count 1".parse()?;
//! let rtu = mad::Mad::new(Message::Rtu).0;
//! assert_eq!(faults.fate(Hop::tunnel_from(2), &rtu), Fate::Pass);
//! assert_eq!(faults.fate(Hop::tunnel_from(1), &rtu), Fate::Drop);
//! assert_eq!(faults.fate(Hop::tunnel_from(1), &rtu), Fate::Pass);
//! # Ok::<(), wire::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod delay;
mod fault;
mod parse;

pub use capture::{Capture, Datagram, Link};
pub use delay::DelayLine;
pub use fault::{Fate, Faults, Hop, Place};
pub use parse::{ParseError, SYNTAX};
