// SPDX-License-Identifier: GPL-2.0

//! The audit's judgement, on traces that are made up here and on ones that a kernel printed.

mod cost;
mod fairness;
mod faults;
mod harm;
mod recorded;
mod trace;
