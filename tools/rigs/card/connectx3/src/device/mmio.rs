// SPDX-License-Identifier: GPL-2.0

//! The two BARs: the PF's registers, and each function's pages of doorbells (UARs).

use crate::{
    bus::functions::PF,
    device::{
        card::Card,
        comm,
        registers::{COMM_PAGE, HCR, HCR_SIZE, OWNERSHIP, RESET},
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Bar {
    Registers,
    Uar,
}

const HCR_END: u64 = HCR + HCR_SIZE as u64;
const COMM_PAGE_END: u64 = COMM_PAGE + comm::PAGE_SIZE;

pub const UAR_PAGE_SIZE: u64 = 4096;
pub const SEND_DOORBELL: u64 = 0x14;
pub const CQ_DOORBELL: u64 = 0x20;
const CQ_DOORBELL_INDEX: u64 = 0x24;
pub const EQ_DOORBELLS: u64 = 0x800;
const EQ_DOORBELL_STRIDE: u64 = 8;
const EQS_PER_PAGE: u64 = 4;
const EQ_DOORBELLS_END: u64 = EQ_DOORBELLS + EQS_PER_PAGE * EQ_DOORBELL_STRIDE;

impl Card {
    /// Registers are whole dwords. Anything else, and any offset without a register, reads 0.
    pub(crate) fn read_bar(&mut self, function: usize, bar: Bar, offset: u64, data: &mut [u8]) {
        data.fill(0);
        if offset % 4 == 0 {
            for (dword, offset) in data.chunks_exact_mut(4).zip((offset..u64::MAX).step_by(4)) {
                dword.copy_from_slice(&self.read_dword(function, bar, offset).to_be_bytes());
            }
        }
    }

    pub(crate) fn write_bar(&mut self, function: usize, bar: Bar, offset: u64, data: &[u8]) {
        if offset % 4 == 0 {
            for (dword, offset) in data.chunks_exact(4).zip((offset..u64::MAX).step_by(4)) {
                let value = u32::from_be_bytes([dword[0], dword[1], dword[2], dword[3]]);
                match bar {
                    Bar::Registers if function == PF => self.write_register(offset, value),
                    Bar::Registers => {}
                    Bar::Uar => self.write_uar(function, offset, value),
                }
            }
        }
    }

    fn read_dword(&mut self, function: usize, bar: Bar, offset: u64) -> u32 {
        match (function, bar, offset) {
            (PF, Bar::Registers, HCR..HCR_END) => self.hcr.read(offset - HCR),
            (PF, Bar::Registers, OWNERSHIP) => std::mem::replace(&mut self.owned, true).into(),
            (PF, Bar::Registers, COMM_PAGE..COMM_PAGE_END) => self.comm.read(offset - COMM_PAGE),
            (1.., Bar::Uar, ..comm::PAIR_SIZE) => self.comm.read(comm::pair(function) + offset),
            _ => 0,
        }
    }

    fn write_register(&mut self, offset: u64, value: u32) {
        match offset {
            HCR..HCR_END => self.write_hcr(offset - HCR, value),
            OWNERSHIP => self.owned = value != 0,
            COMM_PAGE..COMM_PAGE_END => self.comm.write(offset - COMM_PAGE, value),
            RESET => self.reset(),
            _ => {}
        }
    }

    fn write_uar(&mut self, function: usize, offset: u64, value: u32) {
        let hca = &mut self.engine.hca;
        if function != PF && offset < comm::PAIR_SIZE {
            return self.comm.write_pair(hca, function, offset, value);
        }
        let page = offset / UAR_PAGE_SIZE;
        match offset % UAR_PAGE_SIZE {
            SEND_DOORBELL => self.engine.ring_send_doorbell(function, page, value >> 8),
            CQ_DOORBELL => hca.bus.functions[function].cq_doorbell = value,
            CQ_DOORBELL_INDEX => {
                let request = hca.bus.functions[function].cq_doorbell;
                hca.cqs.arm(
                    &mut hca.bus,
                    &mut hca.events,
                    function,
                    page,
                    [request, value],
                );
            }
            doorbell @ EQ_DOORBELLS..EQ_DOORBELLS_END if doorbell % EQ_DOORBELL_STRIDE == 0 => {
                let eqn = page * EQS_PER_PAGE + (doorbell - EQ_DOORBELLS) / EQ_DOORBELL_STRIDE;
                hca.events
                    .ring_doorbell(&hca.bus, function, eqn as u32, value);
            }
            _ => {}
        }
    }
}
