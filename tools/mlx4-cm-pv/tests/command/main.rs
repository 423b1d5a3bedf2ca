// SPDX-License-Identifier: GPL-2.0

//! Runs the program against a mock of the kernel's files. No test reaches the real ones.

mod help;
mod lifecycle;
mod mock;
mod watching;
