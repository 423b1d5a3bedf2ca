// SPDX-License-Identifier: GPL-2.0

//! The settings that the driver starts the card with.

use crate::base::layout::Field;

/// INIT_HCA's mailbox.
pub struct Settings(pub [u8; 512]);

impl Default for Settings {
    fn default() -> Self {
        Self([0; 512])
    }
}

impl Settings {
    const GLOBAL_CAPABILITIES: Field = Field::be8(0x04);
    pub const LOG_GROUP_ENTRY_SIZE: Field = Field::be8(0xd3).bits(0, 5);
    pub const LOG_GROUP_BUCKETS: Field = Field::be8(0xd7).bits(0, 5);
    pub const LOG_REGIONS: Field = Field::be8(0xfb).bits(0, 5);
    pub const MTT_BASE: Field = Field::be64(0x100);

    pub fn get(&self, field: Field) -> u64 {
        field.get64(&self.0)
    }

    /// QUERY_HCA, from which a VF learns what the PF chose.
    pub fn report(&self) -> [u8; 512] {
        let mut report = self.0;
        Self::GLOBAL_CAPABILITIES.set(&mut report, 0);
        report
    }
}
