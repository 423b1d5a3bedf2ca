// SPDX-License-Identifier: GPL-2.0

//! How much of each thing the card has.

/// The most that mlx4_core takes from a card without the 80-VF capability.
pub const MAX_VFS: usize = 63;

pub const MAX_PORTS: usize = 2;

// Limits, as powers of two. They also bound the memory that a guest can make the model use.
pub const LOG_QPS: u64 = 18;
pub const LOG_CQS: u64 = 16;
pub const LOG_SRQS: u64 = 16;
pub const LOG_REGIONS: u64 = 20;
pub const LOG_GROUPS: u64 = 13;
pub const LOG_CQ_ENTRIES: u64 = 16;
/// A message is copied whole while the card does nothing else, so it must be short.
pub const LOG_MESSAGE_SIZE: u64 = 24;
pub const LOG_WORK_REQUESTS: u64 = 14;
