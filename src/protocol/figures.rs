// SPDX-License-Identifier: GPL-2.0

//! What is counted, for a function or for a whole device.

use super::rules::{News, State};

macro_rules! figures {
    ($($folder:literal { $($figure:ident $name:literal),* })*) => {
        /// A number that sysfs shows. Saved state goes by the order, so new ones come last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Figure {
            $($(#[doc = concat!("`", $folder, "/", $name, "`")] $figure,)*)*
        }

        impl Figure {
            const COUNT: usize = [$($($name,)*)*].len();

            /// Every figure, folder by folder.
            pub const ALL: [Self; Self::COUNT] = [$($(Self::$figure,)*)*];

            /// Its folder in sysfs.
            pub const fn folder(self) -> &'static str {
                match self {
                    $($(Self::$figure)|* => $folder,)*
                }
            }

            /// Its file in that folder.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$figure => $name,)*)*
                }
            }
        }
    };
}

figures! {
    "entries" {
        InReqSent "req_sent", InRepRcvd "rep_rcvd", InMraSent "mra_sent", InRepSent "rep_sent",
        InPresumed "presumed", InEstablished "established", InClosing "closing", InSidr "sidr",
        InInherited "inherited", Total "total", Peak "peak"
    }
    "counters" {
        Multiplexed "multiplexed", Demuxed "demuxed", Expired "expired", Evicted "evicted",
        Reset "reset", Flushed "flushed", Established "established", Resends "resends",
        UnknownDreqs "unknown_dreqs"
    }
    "drops" {
        Malformed "malformed", UnknownId "unknown_id", UnknownGid "unknown_gid",
        OverQuota "over_quota", NoMemory "no_memory"
    }
    "rejects_sent" {
        SentNoListener "no_listener", SentStale "stale", SentTimeout "timeout",
        SentConsumer "consumer", SentRedirect "redirect", SentNoResources "no_resources",
        SentOther "other"
    }
    "rejects_received" {
        ReceivedNoListener "no_listener", ReceivedStale "stale", ReceivedTimeout "timeout",
        ReceivedConsumer "consumer", ReceivedRedirect "redirect",
        ReceivedNoResources "no_resources", ReceivedOther "other"
    }
    "timeouts" {
        ReqTimeouts "req", MraTimeouts "mra", RepTimeouts "rep", DreqTimeouts "dreq",
        SidrReqTimeouts "sidr_req"
    }
    "losses" {
        LostMisaddressed "misaddressed", LostRingFull "ring_full", LostTunnelDown "tunnel_down",
        LostPkey "pkey", LostVlan "vlan", LostOther "other"
    }
    "setup" {
        Setup10Ms "10ms", Setup100Ms "100ms", Setup1S "1s", Setup10S "10s", Setup100S "100s",
        SetupLonger "longer", SetupSumMs "sum_ms"
    }
}

impl Figure {
    /// Whether it counts entries that are there now, rather than what has ever happened.
    pub const fn is_gauge(self) -> bool {
        self as usize <= Self::Total as usize
    }

    /// The bucket for a handshake that took this long.
    pub(super) const fn of_setup(millis: u64) -> Self {
        match millis {
            ..=10 => Self::Setup10Ms,
            11..=100 => Self::Setup100Ms,
            101..=1000 => Self::Setup1S,
            1001..=10_000 => Self::Setup10S,
            10_001..=100_000 => Self::Setup100S,
            _ => Self::SetupLonger,
        }
    }
}

impl State {
    /// The figure that counts its entries.
    pub const fn figure(self) -> Figure {
        match self {
            Self::ReqSent => Figure::InReqSent,
            Self::RepRcvd => Figure::InRepRcvd,
            Self::MraSent => Figure::InMraSent,
            Self::RepSent => Figure::InRepSent,
            Self::Presumed => Figure::InPresumed,
            Self::Established => Figure::InEstablished,
            Self::Closing => Figure::InClosing,
            Self::Sidr => Figure::InSidr,
            Self::Inherited => Figure::InInherited,
        }
    }

    /// Its name in sysfs, debugfs and the log.
    pub const fn name(self) -> &'static str {
        self.figure().name()
    }
}

/// The value of each [`Figure`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stats([u64; Figure::COUNT]);

impl Stats {
    pub(super) const ZERO: Self = Self([0; Figure::COUNT]);

    /// One figure.
    pub fn get(&self, figure: Figure) -> u64 {
        self.0.get(figure as usize).copied().unwrap_or(0)
    }

    pub(super) fn set(&mut self, figure: Figure, value: u64) {
        if let Some(place) = self.0.get_mut(figure as usize) {
            *place = value;
        }
    }

    pub(super) fn add(&mut self, figure: Figure, amount: u64) {
        self.set(figure, self.get(figure).wrapping_add(amount));
    }

    pub(super) fn up(&mut self, figure: Figure) {
        self.add(figure, 1);
    }

    pub(super) fn down(&mut self, figure: Figure) {
        self.set(figure, self.get(figure).wrapping_sub(1));
    }

    /// Counts news that is not of a failure. `age` is the connection's in nanoseconds, if known.
    #[inline(always)]
    pub(super) fn count_news(&mut self, news: News, age: impl FnOnce() -> Option<u64>) {
        if matches!(news, News::Resent) {
            self.up(Figure::Resends);
        } else if matches!(news, News::Established) {
            self.up(Figure::Established);
            if let Some(millis) = age().map(|nanos| nanos / 1_000_000) {
                self.up(Figure::of_setup(millis));
                self.add(Figure::SetupSumMs, millis);
            }
        }
    }

    pub(super) fn raise_peak(&mut self, entries: u64) {
        if entries > self.get(Figure::Peak) {
            self.set(Figure::Peak, entries);
        }
    }
}
