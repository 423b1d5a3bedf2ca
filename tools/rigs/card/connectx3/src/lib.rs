// SPDX-License-Identifier: GPL-2.0

//! A model of the Mellanox ConnectX-3, with SR-IOV and one InfiniBand port.
//!
//! It is written from what Linux's mlx4 drivers expect. The physical function's driver does the
//! virtualisation, so the card mostly moves bytes between functions, each of which has its own
//! memory. Function 0 is the physical one.
//!
//! [`Card`] holds all state and runs each access to completion. It has no thread and reads no
//! clock; [`server`] gives it both. Every other module is one part of the card.

#![forbid(unsafe_code)]

mod card;
mod comm;
mod command;
pub mod control;
mod cq;
mod datagram;
mod eq;
mod fabric;
mod firmware;
mod icm;
mod layout;
mod log;
mod memory;
mod mmio;
mod multicast;
mod packet;
mod pci;
mod port;
mod qp;
mod receive;
mod region;
mod reliable;
mod sa;
mod send;
pub mod server;
mod srq;
#[cfg(test)]
mod tests;

pub use card::{Card, Options, MAX_VFS};
