// SPDX-License-Identifier: GPL-2.0

//! What the text files in sysfs say and do.

use kernel::prelude::*;

use crate::{
    budget::Budget,
    device::{Device, Status},
    host::IdMap,
    protocol::{Figure, FreeReason, Function},
    registry::Registry,
    settings,
    text::Text,
};

#[derive(Clone, Copy)]
pub(crate) enum File {
    State,
    Requests,
    Lost,
    MemoryNeeded,
    Quota,
    Flush,
    Figure(Figure),
}

/// The directories that have a file.
#[derive(PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    Function,
    Both,
}

impl File {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        use File::*;
        let figures = crate::protocol::Figure::ALL.into_iter().map(Figure);
        let others = [State, Requests, Lost, MemoryNeeded, Quota, Flush];
        Iterator::chain(others.into_iter(), figures)
    }

    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Figure(figure) => figure.folder(),
            _ => "",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Requests => "requests",
            Self::Lost => "lost",
            Self::MemoryNeeded => "memory_needed",
            Self::Quota => "quota",
            Self::Flush => "flush",
            Self::Figure(figure) => figure.name(),
        }
    }

    pub(crate) fn mode(self) -> u16 {
        match self {
            Self::State | Self::Requests | Self::Lost | Self::Figure(_) => 0o444,
            // Each read walks the whole map.
            Self::MemoryNeeded => 0o400,
            Self::Quota => 0o644,
            Self::Flush => 0o200,
        }
    }

    pub(crate) fn place(self) -> Place {
        match self {
            Self::State | Self::Requests | Self::Lost | Self::MemoryNeeded => Place::Device,
            Self::Quota | Self::Flush => Place::Function,
            Self::Figure(_) => Place::Both,
        }
    }

    /// Puts the file's line in `out` and returns its length. With no function it is the device's.
    pub(crate) fn show(
        self,
        registry: &Registry,
        device: &Device,
        function: Option<Function>,
        out: &mut [u8],
    ) -> Result<usize> {
        let line = match self {
            Self::State => Text::<24>::of(format_args!("{}\n", device.status().name())),
            _ => Text::of(format_args!(
                "{}\n",
                self.number(registry, device, function)?
            )),
        };
        let line = line.as_str().as_bytes();
        out.get_mut(..line.len())
            .ok_or(EINVAL)?
            .copy_from_slice(line);
        Ok(line.len())
    }

    fn number(
        self,
        registry: &Registry,
        device: &Device,
        function: Option<Function>,
    ) -> Result<u64> {
        let from_map = |read: &dyn Fn(&IdMap) -> u64| {
            let number = registry.with_served(device.ib_device(), |served| read(&served.map));
            number.unwrap_or(0)
        };
        Ok(match (self, function) {
            (Self::Figure(figure), Some(it)) => from_map(&|map| map.function_stats(it).get(figure)),
            (Self::Figure(figure), None) => from_map(&|map| map.stats().get(figure)),
            (Self::Quota, Some(it)) => {
                from_map(&|map| map.quota(it).unwrap_or_else(settings::quota).into())
            }
            (Self::Requests, _) => from_map(&|map| map.request_count() as u64),
            (Self::Lost, _) => device.history.lock().lost.into(),
            (Self::MemoryNeeded, _) => match (registry.find(device.ib_device()), device.status()) {
                (Some(map), _) => Budget::to_hand_back(&map)?.bytes_with_margin(),
                (None, Status::OutOfMemory(bytes)) => bytes,
                (None, _) => 0,
            },
            (Self::State | Self::Flush | Self::Quota, _) => return Err(EINVAL),
        })
    }

    pub(crate) fn store(
        self,
        registry: &Registry,
        device: &Device,
        function: Function,
        text: &[u8],
    ) -> Result {
        let map = registry.find(device.ib_device()).ok_or(ENODEV)?;
        let set_quota = |quota| map.with_served(|served| served.map.set_quota(function, quota));
        let done = match (self, text.trim_ascii()) {
            (Self::Quota, b"default") => set_quota(None),
            (Self::Quota, number) => {
                let number = core::str::from_utf8(number)
                    .ok()
                    .and_then(|it| it.parse().ok());
                set_quota(Some(settings::valid_quota(number.ok_or(EINVAL)?)?))
            }
            (Self::Flush, b"1") => {
                map.with_served(|it| it.map.purge(function, FreeReason::Flushed))
            }
            _ => return Err(EINVAL),
        };
        done.ok_or(ENODEV)
    }
}
