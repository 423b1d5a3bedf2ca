// SPDX-License-Identifier: GPL-2.0

//! Every crate links this one, which can be empty: the kernel exports `memcpy` and its kin, and
//! modpost refuses a module that needs any other intrinsic, such as floating point.

#![no_std]
#![feature(compiler_builtins)]
#![compiler_builtins]
#![allow(internal_features)]
