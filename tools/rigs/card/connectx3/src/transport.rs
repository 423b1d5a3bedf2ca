// SPDX-License-Identifier: GPL-2.0

//! Carries out send requests, from one queue pair to another.

pub mod datagram;
pub mod delivery;
pub mod engine;
pub mod ethernet;
pub mod fabric;
pub mod link;
pub mod reliable;
pub mod scheduler;
pub mod vlan;
