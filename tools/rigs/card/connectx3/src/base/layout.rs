// SPDX-License-Identifier: GPL-2.0

//! Named fields of the card's big-endian structures.

use std::ops::Range;

/// Some bits of a big-endian integer at a fixed place in a structure.
///
/// Offsets are constants and structures have fixed sizes, so no guest can make an access fail.
#[derive(Clone, Copy)]
pub struct Field {
    offset: usize,
    size: usize,
    shift: u32,
    width: u32,
}

impl Field {
    const fn whole(offset: usize, size: usize) -> Self {
        Self {
            offset,
            size,
            shift: 0,
            width: size as u32 * 8,
        }
    }

    pub const fn be8(offset: usize) -> Self {
        Self::whole(offset, 1)
    }

    pub const fn be16(offset: usize) -> Self {
        Self::whole(offset, 2)
    }

    pub const fn be32(offset: usize) -> Self {
        Self::whole(offset, 4)
    }

    /// A MAC address.
    pub const fn be48(offset: usize) -> Self {
        Self::whole(offset, 6)
    }

    pub const fn be64(offset: usize) -> Self {
        Self::whole(offset, 8)
    }

    /// The `width` bits from bit `shift` up.
    pub const fn bits(self, shift: u32, width: u32) -> Self {
        Self {
            shift,
            width,
            ..self
        }
    }

    pub const fn bit(self, bit: u32) -> Self {
        self.bits(bit, 1)
    }

    fn mask(self) -> u64 {
        (u64::MAX >> (64 - self.width)) << self.shift
    }

    fn bytes(self) -> Range<usize> {
        self.offset..self.offset + self.size
    }

    fn integer(self, structure: &[u8]) -> u64 {
        structure[self.bytes()]
            .iter()
            .fold(0, |integer, &byte| (integer << 8) | u64::from(byte))
    }

    pub fn get64(self, structure: &[u8]) -> u64 {
        (self.integer(structure) & self.mask()) >> self.shift
    }

    pub fn get(self, structure: &[u8]) -> u32 {
        self.get64(structure) as u32
    }

    pub fn is_set(self, structure: &[u8]) -> bool {
        self.get64(structure) != 0
    }

    /// Stores as much of `value` as fits.
    pub fn set(self, structure: &mut [u8], value: u64) {
        let integer = self.integer(structure) & !self.mask() | (value << self.shift) & self.mask();
        structure[self.bytes()].copy_from_slice(&integer.to_be_bytes()[8 - self.size..]);
    }

    pub fn copy(self, from: &[u8], to: &mut [u8]) {
        self.set(to, self.get64(from));
    }
}

/// Stores each value in its field.
pub fn fill(structure: &mut [u8], values: &[(Field, u64)]) {
    for &(field, value) in values {
        field.set(structure, value);
    }
}

/// A structure that is zero but for `values`.
pub fn build<const SIZE: usize>(values: &[(Field, u64)]) -> [u8; SIZE] {
    let mut structure = [0; SIZE];
    fill(&mut structure, values);
    structure
}

/// A GID at a fixed place in a structure.
#[derive(Clone, Copy)]
pub struct GidField(pub usize);

impl GidField {
    pub fn get(self, structure: &[u8]) -> u128 {
        let half = |offset| u128::from(Field::be64(offset).get64(structure));
        (half(self.0) << 64) | half(self.0 + 8)
    }

    pub fn set(self, structure: &mut [u8], gid: u128) {
        structure[self.0..self.0 + 16].copy_from_slice(&gid.to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_leaves_its_neighbours_alone() {
        let field = Field::be16(1).bits(4, 8);
        let mut structure = [0xff; 4];
        field.set(&mut structure, 0x712);
        assert_eq!(structure, [0xff, 0xf1, 0x2f, 0xff]);
        assert_eq!(field.get(&structure), 0x12);
    }
}
