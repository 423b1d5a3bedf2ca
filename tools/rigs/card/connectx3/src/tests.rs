// SPDX-License-Identifier: GPL-2.0

//! Tests of the whole card, through its BARs and its guests' memory.

mod commands;
mod connections;
mod control;
mod datagrams;
mod driver;
mod ethernet;
mod random;
mod registration;
mod subnet;
