// SPDX-License-Identifier: GPL-2.0

//! The objects of the verbs, whatever link they are used on.

pub mod cq;
pub mod eq;
pub mod hca;
pub mod qp;
pub mod receive;
pub mod region;
pub mod send;
pub mod srq;
pub mod wqe;
