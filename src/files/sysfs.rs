// SPDX-License-Identifier: GPL-2.0

//! The text files of a device and of its functions.

use core::fmt::Write;

use kernel::prelude::*;

use super::{Status, Subject};
use crate::{
    bindings::{self, Text},
    card::{Budget, Card, Cards, Served},
    protocol::{Figure, FreeReason, Function, Host},
    settings,
};

/// The line of a file, without its end.
pub(crate) type Line = Text<24>;

#[derive(Clone, Copy)]
pub(crate) enum DeviceFile {
    State,
    Requests,
    Lost,
    MemoryNeeded,
    QpLookup,
}

#[derive(Clone, Copy)]
pub(crate) enum FunctionFile {
    Quota,
    QuotaOverride,
    Live,
    Vlans,
    Flush,
    Clear,
}

#[derive(Clone, Copy)]
pub(crate) enum File {
    Device(DeviceFile),
    Function(FunctionFile),
    /// The device has one, and so has each function.
    Figure(Figure),
}

/// Each file that is no figure, with its name and its mode. Only root may read one that walks the
/// whole map.
const FILES: &[(File, &str, u16)] = &[
    (File::Device(DeviceFile::State), "state", 0o444),
    (File::Device(DeviceFile::Requests), "requests", 0o444),
    (File::Device(DeviceFile::Lost), "lost", 0o444),
    (
        File::Device(DeviceFile::MemoryNeeded),
        "memory_needed",
        0o400,
    ),
    (File::Device(DeviceFile::QpLookup), "qp_lookup", 0o444),
    (File::Function(FunctionFile::Quota), "quota", 0o644),
    (
        File::Function(FunctionFile::QuotaOverride),
        "quota_override",
        0o444,
    ),
    (File::Function(FunctionFile::Live), "live", 0o400),
    (File::Function(FunctionFile::Vlans), "vlans", 0o444),
    (File::Function(FunctionFile::Flush), "flush", 0o200),
    (File::Function(FunctionFile::Clear), "clear", 0o200),
];

/// A file and where it is.
pub(crate) struct Listed {
    pub(crate) file: File,
    /// Empty if it is at the top of its directory.
    pub(crate) folder: &'static str,
    pub(crate) name: &'static str,
    pub(crate) mode: u16,
}

/// Every file. The shim knows each by its place in this list.
pub(crate) fn all() -> impl Iterator<Item = Listed> {
    let others = FILES.iter().map(|&(file, name, mode)| Listed {
        file,
        folder: "",
        name,
        mode,
    });
    let figures = Figure::ALL.into_iter().map(|figure| Listed {
        file: File::Figure(figure),
        folder: figure.folder(),
        name: figure.name(),
        mode: 0o444,
    });
    Iterator::chain(others, figures)
}

/// Reads a number from a card's map. Where the module does not serve, that is 0.
fn number(card: Option<&Card>, read: impl FnOnce(&mut Served) -> u64) -> Line {
    Line::of(card.and_then(|card| card.with_served(read)).unwrap_or(0))
}

impl File {
    /// With no function, it is the device's file.
    pub(crate) fn show(
        self,
        cards: &Cards,
        subject: &Subject,
        function: Option<Function>,
    ) -> Result<Line> {
        let card = cards.find(subject.device());
        match (self, function) {
            (Self::Device(file), None) => file.show(card, subject.status()),
            (Self::Function(file), Some(function)) => file.show(card.ok_or(ENODEV)?, function),
            (Self::Figure(figure), None) => {
                Ok(number(card, |served| served.map.stats().get(figure)))
            }
            (Self::Figure(figure), Some(function)) => Ok(number(card, |served| {
                served.map.function_stats(function).get(figure)
            })),
            (Self::Device(_), Some(_)) | (Self::Function(_), None) => Err(EINVAL),
        }
    }
}

impl DeviceFile {
    fn show(self, card: Option<&Card>, status: Status) -> Result<Line> {
        Ok(match self {
            Self::State => Line::of(status.name()),
            Self::Requests => number(card, |served| served.map.request_count() as u64),
            Self::Lost => Line::of(card.map_or(0, Card::lost)),
            Self::MemoryNeeded => Line::of(match (status, card) {
                (Status::Attached, Some(card)) => Budget::to_hand_back(card)?.bytes_with_margin(),
                (Status::OutOfMemory(bytes), _) => bytes,
                _ => 0,
            }),
            Self::QpLookup => Line::of(u8::from(bindings::has_qp_lookup())),
        })
    }
}

impl FunctionFile {
    fn show(self, card: &Card, function: Function) -> Result<Line> {
        // A function's directory is there a moment before its card is served, and a moment after.
        Ok(match self {
            Self::Quota => number(Some(card), |served| {
                let own = served.map.quota(function);
                own.unwrap_or_else(|| served.master.quota()).into()
            }),
            Self::QuotaOverride => match card.with_served(|served| served.map.quota(function)) {
                Some(Some(quota)) => Line::of(quota),
                _ => Line::of("default"),
            },
            Self::Live => Line::of(count_live(card, function)),
            Self::Vlans => (card.with_served(|served| vlans(served, function))).unwrap_or_default(),
            Self::Flush | Self::Clear => return Err(EINVAL),
        })
    }

    pub(crate) fn store(self, card: &Card, function: Function, text: &[u8]) -> Result {
        let text = core::str::from_utf8(text.trim_ascii()).map_err(|_| EINVAL)?;
        let done = match (self, text) {
            (Self::Quota, "default") => {
                card.with_served(|served| served.map.set_quota(function, None))
            }
            (Self::Quota, number) => {
                let quota = settings::valid_quota(number.parse().map_err(|_| EINVAL)?)?;
                card.with_served(|served| served.map.set_quota(function, Some(quota)))
            }
            (Self::Flush, "1") => {
                card.with_served(|served| served.map.purge(function, FreeReason::Flushed))
            }
            (Self::Clear, "1") => card.with_served(|served| served.map.clear_history(function)),
            _ => return Err(EINVAL),
        };
        done.ok_or(ENODEV)
    }
}

/// The function's entries that its quota cannot make it give up. The card is locked for one page
/// of the map at a time.
fn count_live(card: &Card, function: Function) -> usize {
    let in_page = |page| {
        bindings::yield_cpu();
        card.with_served(|served| served.map.live_in_page(&served.master, function, page))?
    };
    (0..).map_while(in_page).sum()
}

/// A word for each port: the VLAN that the host has put the function in, or a dash.
fn vlans(served: &Served, function: Function) -> Line {
    let mut line = Line::default();
    for port in served.master.ports() {
        let space = if port == 1 { "" } else { " " };
        _ = match served.master.vlan(port, function) {
            Some(vlan) => write!(line, "{space}{vlan}"),
            None => write!(line, "{space}-"),
        };
    }
    line
}
