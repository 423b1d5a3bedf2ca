// SPDX-License-Identifier: GPL-2.0

//! Tells CM messages apart. The rigs test the module, so they share none of its parsing.

use std::fmt;

/// The size of every MAD.
pub const MAD_SIZE: usize = 256;

const CLASS_CM: u8 = 0x07;
const METHOD_SEND: u8 = 0x03;

/// A CM message, by attribute id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Message {
    Req = 0x10,
    Mra,
    Rej,
    Rep,
    Rtu,
    Dreq,
    Drep,
    SidrReq,
    SidrRep,
    Lap,
    Apr,
}

impl Message {
    /// All eleven.
    pub const ALL: [Self; 11] = [
        Self::Req,
        Self::Mra,
        Self::Rej,
        Self::Rep,
        Self::Rtu,
        Self::Dreq,
        Self::Drep,
        Self::SidrReq,
        Self::SidrRep,
        Self::Lap,
        Self::Apr,
    ];

    /// Whether `mad` is of the CM class, whatever its attribute.
    pub fn is_cm(mad: &[u8]) -> bool {
        mad.get(1) == Some(&CLASS_CM)
    }

    /// The message that `mad` holds; `None` for another class or attribute.
    pub fn of(mad: &[u8]) -> Option<Self> {
        let attribute = mad.get(16..18).filter(|_| Self::is_cm(mad))?;
        Self::ALL
            .into_iter()
            .find(|&message| attribute == (message as u16).to_be_bytes())
    }

    /// A MAD with this message's header and nothing else.
    pub fn blank_mad(self) -> [u8; MAD_SIZE] {
        let mut mad = [0; MAD_SIZE];
        mad[..4].copy_from_slice(&[1, CLASS_CM, 2, METHOD_SEND]);
        mad[16..18].copy_from_slice(&(self as u16).to_be_bytes());
        mad
    }

    /// The name that rules and logs use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Req => "REQ",
            Self::Mra => "MRA",
            Self::Rej => "REJ",
            Self::Rep => "REP",
            Self::Rtu => "RTU",
            Self::Dreq => "DREQ",
            Self::Drep => "DREP",
            Self::SidrReq => "SIDR_REQ",
            Self::SidrRep => "SIDR_REP",
            Self::Lap => "LAP",
            Self::Apr => "APR",
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
