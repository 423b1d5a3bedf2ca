// SPDX-License-Identifier: GPL-2.0

//! Floods of REQs, with what they cost the kernel.

use std::fmt;

use anyhow::{ensure, Result};
use clap::ValueEnum;
use mad::{Field, Mad, Message};
use standin::kernel_kib;

use crate::{
    connection::PEER_GUID,
    port::{Packet, Port},
};

const BATCH: u32 = 256;
const BATCHES_A_SAMPLE: usize = 16;

/// Apart from the first three, each would put all REQs in one bucket of some plain hash.
#[derive(Clone, Copy, ValueEnum)]
pub enum Pattern {
    Scattered,
    Counting,
    /// Many peers that count alike
    SharedIds,
    HighBits,
    Golden,
    OneId,
    SameXor,
    SameSum,
}

impl Pattern {
    /// The comm id and the CA GUID of a flood's nth REQ.
    fn nth(self, n: u32) -> (u32, u64) {
        match self {
            Self::Scattered => (n.wrapping_mul(0x9e37_79b1), PEER_GUID),
            Self::Counting => (n, PEER_GUID),
            Self::SharedIds => (n % 256, PEER_GUID + u64::from(n / 256)),
            Self::HighBits => (n.reverse_bits(), PEER_GUID),
            // This undoes the multiplier of the kernel's hash_32().
            Self::Golden => (n.wrapping_mul(0xebb3_4377), PEER_GUID),
            Self::OneId => (1, u64::from(n).reverse_bits()),
            Self::SameXor => (n, PEER_GUID ^ u64::from(n)),
            Self::SameSum => (n, PEER_GUID - u64::from(n)),
        }
    }
}

#[derive(Default)]
pub struct Cost {
    passed: u64,
    refused: u64,
    nanoseconds: u64,
    peak_kib: u64,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mean = self.nanoseconds / (self.passed + self.refused).max(1);
        write!(
            f,
            "{} {} {} {mean}",
            self.passed, self.refused, self.peak_kib
        )
    }
}

/// Sends `count` REQs from `function`, or to it if `inbound`.
pub fn flood(
    port: &mut Port,
    inbound: bool,
    function: u8,
    count: u32,
    pattern: Pattern,
) -> Result<Cost> {
    let req = Mad::new(Message::Req).with(Field::Target, port.guid(function));
    let packet = |n: u32| {
        let (id, guid) = pattern.nth(n + 1);
        let mad = req
            .with(Field::Local, id.into())
            .with(Field::Guid, guid)
            .with(Field::Tid, id.into());
        match inbound {
            true => Packet::In(mad),
            false => Packet::Out(function, mad),
        }
    };
    let mut cost = Cost::default();
    let before = kernel_kib()?;
    for (batch, start) in (0..count).step_by(BATCH as usize).enumerate() {
        let end = count.min(start.saturating_add(BATCH));
        let packets: Vec<Packet> = (start..end).map(packet).collect();
        for answer in port.send(&packets)? {
            if answer.status == -libc::ENOMEM {
                cost.refused += 1;
            } else {
                let arrived = answer.function.is_none_or(|to| to == function.into());
                ensure!(answer.status == 0 && arrived, "a REQ became {answer:?}");
                cost.passed += 1;
            }
            cost.nanoseconds += answer.nanoseconds;
        }
        if batch % BATCHES_A_SAMPLE == 0 || end == count {
            cost.peak_kib = cost.peak_kib.max(kernel_kib()?.saturating_sub(before));
        }
    }
    Ok(cost)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_golden_pattern_defeats_hash_32() {
        let golden = |n| Pattern::Golden.nth(n);
        assert!((1..65536).all(|n| golden(n).0.wrapping_mul(0x61c8_8647) >> 16 == 0));
    }
}
