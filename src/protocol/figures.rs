// SPDX-License-Identifier: GPL-2.0

//! What is counted, for a function or for a whole device.

use super::tabulate::tabulate;

macro_rules! figures {
    ($($folder:literal { $($figure:ident $name:literal),* })*) => {
        tabulate! {
            /// A file of a folder in sysfs. Saved state goes by the order, so new ones come last.
            pub enum Figure(0 folder: &'static str, 1 name: &'static str) {
                $($(#[doc = concat!("`", $folder, "/", $name, "`")] $figure => ($folder, $name),)*)*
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

/// The value of each [`Figure`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stats([u64; Figure::ALL.len()]);

#[expect(clippy::indexing_slicing, reason = "each figure has its place")]
impl Stats {
    pub(super) const ZERO: Self = Self([0; Figure::ALL.len()]);

    /// One figure.
    pub fn get(&self, figure: Figure) -> u64 {
        self.0[figure as usize]
    }

    pub(super) fn set(&mut self, figure: Figure, value: u64) {
        self.0[figure as usize] = value;
    }

    pub(super) fn add(&mut self, figure: Figure, amount: u64) {
        self.set(figure, self.get(figure).wrapping_add(amount));
    }

    pub(super) fn raise_peak(&mut self, entries: u64) {
        self.set(Figure::Peak, entries.max(self.get(Figure::Peak)));
    }
}
