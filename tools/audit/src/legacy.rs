// SPDX-License-Identifier: GPL-2.0

//! Whether the C code will ever free an entry. Only a timer does so, and no probe sees those, so
//! they are followed here by the rules of `cm.c`.

use protocol::Message;

/// The two generations of `cm.c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// It frees an entry only after a DREQ or an inbound REJ.
    Leaky,
    /// It also frees one after an outbound REJ, or when no RTU comes.
    TimesHandshakes,
    /// Either. It gets the benefit of the doubt.
    Unknown,
}

impl Driver {
    /// Tells them apart by a field of `struct id_map_entry`, since vendors backport.
    pub fn described_by(btf: Option<Vec<u8>>) -> Self {
        let has_field = |btf: &[u8]| {
            btf.split(|&byte| byte == 0)
                .any(|name| name == b"rtu_timeout")
        };
        match btf {
            Some(btf) if has_field(&btf) => Self::TimesHandshakes,
            Some(_) => Self::Leaky,
            None => Self::Unknown,
        }
    }
}

/// The timer of one of the C code's entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timer {
    None,
    AwaitsRtu,
    Closing,
}

impl Timer {
    pub fn of_new_entry(driver: Driver) -> Self {
        match driver {
            Driver::Leaky => Self::None,
            Driver::TimesHandshakes | Driver::Unknown => Self::AwaitsRtu,
        }
    }

    /// Follows a message that the C code passed with this entry's id.
    pub fn follow(&mut self, driver: Driver, message: Message, outbound: bool) {
        *self = match (message, *self) {
            (Message::Rtu, Self::AwaitsRtu) => Self::None,
            (Message::Rej, timer) if outbound && driver == Driver::Leaky => timer,
            (Message::Rej | Message::Dreq, _) => Self::Closing,
            (_, timer) => timer,
        };
    }
}
