// SPDX-License-Identifier: GPL-2.0

//! A model of the Mellanox ConnectX-3, with SR-IOV and one or two ports, InfiniBand or Ethernet.
//!
//! It is written from what Linux's mlx4 drivers expect. The physical function's driver does the
//! virtualisation, so the card mostly moves bytes between functions, each of which has its own
//! memory. Function 0 is the physical one.
//!
//! Each part knows only those below it:
//!
//! | Part        | Its state                              |
//! | ----------- | -------------------------------------- |
//! | [`server`]  | Sockets, threads and the clock         |
//! | [`control`] | None                                   |
//! | `device`    | [`Card`], which holds the `Engine`     |
//! | `transport` | `Engine`, which holds `Hca` and `Port` |
//! | `network`   | `Port`                                 |
//! | `queues`    | `Hca`, which holds the `Bus`           |
//! | `bus`       | `Bus`                                  |
//! | `base`      | None                                   |
//!
//! A [`Card`] runs each access to completion. It has no thread and reads no clock.

#![forbid(unsafe_code)]

mod base;
mod bus;
pub mod control;
mod device;
mod network;
mod queues;
pub mod server;
#[cfg(test)]
mod tests;
mod transport;

pub use base::limits::{MAX_PORTS, MAX_VFS};
pub use device::card::{Card, Options};
