// SPDX-License-Identifier: GPL-2.0

//! The card as a whole: its state and its resets.

use crate::{
    base::limits::MAX_PORTS,
    bus::{
        functions::{Bus, PF},
        icm::Icm,
        memory::Memory,
        pci::Config,
    },
    device::{comm::Channel, registers::Hcr},
    network::{port::Port, sa::Administrator, steering::Steering},
    queues::hca::Hca,
    transport::engine::{Engine, Fabric},
};
use std::time::{Duration, Instant};
use wire::{Capture, DelayLine, Faults, Link};

/// How a card is set up.
#[derive(Default)]
pub struct Options {
    pub vfs: usize,
    /// The kind of each port. With none, there is one for InfiniBand.
    pub ports: Vec<Link>,
    /// How long a link trains after the driver opens its port; `None` waits to be told.
    pub link_delay: Option<Duration>,
    pub faults: Faults,
    /// For the first port's kind of link.
    pub wire_capture: Option<Capture>,
    pub tunnel_capture: Option<Capture>,
    pub verbose: bool,
}

/// One ConnectX-3 and the network that it is plugged into.
pub struct Card {
    pub(crate) engine: Engine,
    pub(crate) hcr: Hcr,
    /// Whether a driver has claimed the physical function.
    pub(crate) owned: bool,
    pub(crate) comm: Channel,
    pub(crate) unknown_commands: u64,
}

impl Card {
    pub fn new(options: Options, now: Instant) -> Self {
        let links = match &options.ports[..] {
            [] => &[Link::InfiniBand],
            links => links,
        };
        let engine = Engine {
            hca: Hca::new(Bus::new(options.vfs, options.verbose, now)),
            ports: (0..MAX_PORTS)
                .zip(links)
                .map(|(index, &link)| Port::new(index, link))
                .collect(),
            link_delay: options.link_delay,
            steering: Steering::default(),
            administrator: Administrator::default(),
            fabric: Fabric {
                faults: options.faults,
                wire_capture: options.wire_capture,
                tunnel_capture: options.tunnel_capture,
                ..Fabric::default()
            },
        };
        Self {
            engine,
            hcr: Hcr::default(),
            owned: false,
            comm: Channel::default(),
            unknown_commands: 0,
        }
    }

    pub(crate) fn bus(&mut self) -> &mut Bus {
        &mut self.engine.hca.bus
    }

    /// The reset that the PF's driver asks for, which leaves PCI and SR-IOV as they are.
    pub(crate) fn reset(&mut self) {
        self.hcr = Hcr::default();
        self.comm.reset();
        self.engine.close();
        self.engine.fabric.delayed = DelayLine::default();
        self.bus().icm = Icm::default();
        for function in &mut self.bus().functions {
            function.resetting = false;
        }
    }

    /// A reset from outside: the function's guest has rebooted or gone.
    pub(crate) fn reset_function(&mut self, function: usize) {
        let functions = &mut self.bus().functions;
        functions[function].config = Config::new(function, functions.len() - 1);
        if function == PF {
            self.owned = false;
            self.reset();
        } else {
            self.comm
                .start_function_reset(&mut self.engine.hca, function);
        }
    }

    pub(crate) fn disconnect(&mut self, function: usize) {
        let gone = &mut self.bus().functions[function];
        gone.memory = Memory::default();
        gone.vectors = Default::default();
        gone.connected = false;
        self.bus()
            .note(format_args!("function {function}: guest gone"));
        self.reset_function(function);
    }
}
