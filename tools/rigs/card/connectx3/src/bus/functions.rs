// SPDX-License-Identifier: GPL-2.0

//! The PCI functions, and the mailboxes that commands pass through.

use crate::{
    base::{
        command::{split_address, Command, Outcome},
        log::Log,
    },
    bus::{
        icm::Icm,
        memory::{Fault, Memory},
        pci::{Config, MSIX_VECTORS},
        settings::Settings,
    },
};
use std::{fmt::Arguments, fs::File, io::Write, time::Instant};

/// The physical function's number.
pub const PF: usize = 0;

pub struct Function {
    pub config: Config,
    pub memory: Memory,
    /// An eventfd for each MSI-X vector.
    pub vectors: [Option<File>; MSIX_VECTORS as usize],
    pub connected: bool,
    /// From a VF's reset until the PF has freed what it owned. Its queues reach no memory
    /// meanwhile, as that may already belong to another guest.
    pub resetting: bool,
    /// The first half of a completion queue's doorbell.
    pub cq_doorbell: u32,
}

/// The ways from the card to the outside: its guests, the time and the log.
pub struct Bus {
    pub functions: Vec<Function>,
    pub icm: Icm,
    pub settings: Settings,
    pub now: Instant,
    log: Log,
}

impl Bus {
    pub fn new(vfs: usize, verbose: bool, now: Instant) -> Self {
        let function = |number| Function {
            config: Config::new(number, vfs),
            memory: Memory::default(),
            vectors: Default::default(),
            connected: false,
            resetting: false,
            cq_doorbell: 0,
        };
        Self {
            functions: (0..=vfs).map(function).collect(),
            icm: Icm::default(),
            settings: Settings::default(),
            now,
            log: Log::new(verbose, now),
        }
    }

    pub fn note(&mut self, message: Arguments) {
        self.log.note(self.now, message);
    }

    pub fn trace(&self, message: Arguments) {
        self.log.trace(self.now, message);
    }

    pub fn memory(&self, function: usize) -> Result<&Memory, Fault> {
        match self.functions.get(function) {
            Some(function) if !function.resetting => Ok(&function.memory),
            _ => Err(Fault),
        }
    }

    pub fn interrupt(&self, function: usize, vector: usize) {
        let eventfd = self.functions[function].vectors.get(vector);
        if let Some(mut eventfd) = eventfd.and_then(Option::as_ref) {
            // This fails only if the guest is gone.
            let _ = eventfd.write(&1u64.to_ne_bytes());
        }
    }

    /// The input mailbox. It is in the PF's memory whichever function the command is for.
    pub fn mailbox<const SIZE: usize>(&self, command: &Command) -> Outcome<[u8; SIZE]> {
        let (_, address) = split_address(command.input);
        Ok(self.memory(PF)?.load(address)?)
    }

    /// The function that is to own what the command creates.
    pub fn owner(&self, command: &Command) -> Outcome<usize> {
        let (function, _) = split_address(command.input);
        self.memory(function)?;
        Ok(function)
    }

    pub fn reply(&self, command: &Command, data: &[u8]) -> Outcome {
        Ok(self.memory(PF)?.write(command.output, data)?)
    }
}
