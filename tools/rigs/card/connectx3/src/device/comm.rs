// SPDX-License-Identifier: GPL-2.0

//! The communication channel between the VFs' drivers and the PF's, and a VF's reset (FLR).
//!
//! Each VF has a pair of dwords: its request and the PF's reply. The drivers give them their
//! meaning. The card knows only that a request is pending while the two top bits differ.

use crate::{
    base::{
        command::{split_address, Command, Outcome, Status},
        layout::Field,
    },
    bus::functions::Bus,
    queues::{
        eq::{Event, Kind},
        hca::Hca,
    },
};

pub const PAGE_SIZE: u64 = 4096;
pub const PAIR_SIZE: u64 = 8;
const REPLY: u64 = 4;
const TOGGLE: u32 = 1 << 31;

const MAX_COPY: usize = 4096;

/// In the event, a bit for each function with a request.
const FUNCTIONS_0_TO_31: Field = Field::be32(8);
const FUNCTIONS_32_TO_63: Field = Field::be32(12);

/// Where a function's pair is in the PF's page.
pub fn pair(function: usize) -> u64 {
    function as u64 * PAIR_SIZE
}

pub struct Channel {
    dwords: [u32; PAGE_SIZE as usize / 4],
    armed: bool,
    /// A bit for each VF that has used the channel since it was last reset.
    in_use: u64,
}

impl Default for Channel {
    fn default() -> Self {
        Self {
            dwords: [0; PAGE_SIZE as usize / 4],
            armed: false,
            in_use: 0,
        }
    }
}

impl Channel {
    pub fn read(&self, offset: u64) -> u32 {
        self.dwords[offset as usize / 4]
    }

    pub fn write(&mut self, offset: u64, value: u32) {
        self.dwords[offset as usize / 4] = value;
    }

    /// The dwords stay, since the PF's driver leaves an error there for the VFs to find.
    pub fn reset(&mut self) {
        (self.armed, self.in_use) = (false, 0);
    }

    fn pending(&self) -> u64 {
        (1..u64::BITS as usize)
            .filter(|&vf| (self.read(pair(vf)) ^ self.read(pair(vf) + REPLY)) & TOGGLE != 0)
            .fold(0, |pending, vf| pending | (1 << vf))
            & self.in_use
    }

    pub fn write_pair(&mut self, hca: &mut Hca, vf: usize, offset: u64, value: u32) {
        self.write(pair(vf) + offset, value);
        self.in_use |= 1 << vf;
        self.announce_requests(hca);
    }

    pub fn arm(&mut self, hca: &mut Hca) {
        self.armed = true;
        self.announce_requests(hca);
    }

    fn announce_requests(&mut self, hca: &mut Hca) {
        let pending = self.pending();
        if self.armed && pending != 0 {
            self.armed = false;
            let functions = [
                (FUNCTIONS_0_TO_31, pending),
                (FUNCTIONS_32_TO_63, pending >> 32),
            ];
            hca.post_async(Event::new(Kind::CommChannel, &functions));
        }
    }

    /// Cuts the VF off from memory, and asks the PF's driver to free what it owned.
    pub fn start_function_reset(&mut self, hca: &mut Hca, vf: usize) {
        let was_in_use = self.in_use & (1 << vf) != 0;
        self.in_use &= !(1 << vf);
        if was_in_use && hca.events.async_eq.is_some() {
            hca.bus.note(format_args!("function {vf}: reset"));
            hca.bus.functions[vf].resetting = true;
            hca.post_async(Event::about(Kind::FunctionReset, vf as u32));
        }
    }
}

pub fn finish_function_reset(bus: &mut Bus, vf: usize) -> Outcome {
    let function = bus.functions.get_mut(vf).ok_or(Status::BadIndex)?;
    function.resetting = false;
    Ok(())
}

/// ACCESS_MEM: how the PF's driver reads a VF's command and writes its result.
pub fn copy_between_functions(bus: &Bus, command: &Command) -> Outcome {
    let mut data = [0; MAX_COPY];
    let data = data
        .get_mut(..command.modifier as usize)
        .ok_or(Status::ExceedsLimit)?;
    let (source, from) = split_address(command.input);
    let (target, to) = split_address(command.output);
    bus.memory(source)?.read(from, data)?;
    Ok(bus.memory(target)?.write(to, data)?)
}
