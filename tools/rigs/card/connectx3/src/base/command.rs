// SPDX-License-Identifier: GPL-2.0

//! A command, as each part of the card is given it.

/// Why a command failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    BadOpcode = 0x02,
    BadParameter = 0x03,
    ExceedsLimit = 0x08,
    BadResourceState = 0x09,
    BadIndex = 0x0a,
    BadQpState = 0x10,
}

pub type Outcome<T = ()> = Result<T, Status>;

/// Splits an address that carries a function's number in its low byte.
pub fn split_address(tagged: u64) -> (usize, u64) {
    ((tagged & 0xff) as usize, tagged & !0xff)
}

/// Checks the number of an object against the size of its table.
pub fn index(number: u32, log_limit: u64) -> Outcome<u32> {
    match number >> log_limit {
        0 => Ok(number),
        _ => Err(Status::BadIndex),
    }
}

pub struct Command {
    pub opcode: u32,
    pub variant: u32,
    pub modifier: u32,
    /// A mailbox's address, or a value.
    pub input: u64,
    pub output: u64,
}
