// SPDX-License-Identifier: GPL-2.0

//! Runs the program against a mock of the kernel's files. No test reaches the real ones.

mod check;
mod diagnosing;
mod health;
mod help;
mod layers;
mod lifecycle;
mod mock;
mod module_file;
mod names;
mod settings;
mod upgrade;
mod watching;
