// SPDX-License-Identifier: GPL-2.0

//! Where the registers are, and the layout of the command register (HCR).

use crate::base::layout::Field;

pub const ERROR_BUFFER: u64 = 0x1_f000;
pub const HCR: u64 = 0x8_0680;
pub const OWNERSHIP: u64 = 0x8_069c;
pub const COMM_PAGE: u64 = 0x9_0000;
pub const RESET: u64 = 0xf_0010;
pub const CLEAR_INTERRUPT: u64 = 0xf_0058;

pub const HCR_SIZE: usize = 28;

pub mod hcr {
    use super::Field;

    pub const INPUT: Field = Field::be64(0);
    pub const MODIFIER: Field = Field::be32(8);
    pub const OUTPUT: Field = Field::be64(12);
    pub const TOKEN: Field = Field::be16(20);
    pub const STATUS: Field = Field::be8(24);
    pub const GO: Field = Field::be32(24).bit(23);
    pub const EVENT: Field = Field::be32(24).bit(22);
    pub const VARIANT: Field = Field::be32(24).bits(12, 4);
    pub const OPCODE: Field = Field::be32(24).bits(0, 12);
}

#[derive(Default)]
pub struct Hcr(pub [u8; HCR_SIZE]);

impl Hcr {
    pub fn read(&self, offset: u64) -> u32 {
        Field::be32(offset as usize).get(&self.0)
    }
}
