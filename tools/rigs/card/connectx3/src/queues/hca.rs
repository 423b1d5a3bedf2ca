// SPDX-License-Identifier: GPL-2.0

//! All that the driver has set up since the last reset.

use crate::{
    base::{
        command::{index, Command, Outcome, Status},
        limits::{LOG_QPS, MAX_PORTS},
    },
    bus::{
        functions::{Bus, PF},
        settings::Settings,
    },
    queues::{
        cq::{Completion, Cqs},
        eq::{Event, Events},
        qp::{context, Qp},
        region::Regions,
        srq::Srqs,
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

/// Receive queues have no doorbell, so whatever waits for one looks again this often.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Special queue pairs come in blocks of eight: the real ones, then a block of proxies for each
/// function, then a block of tunnels for each. A block has each port's QP0, then its QP1.
const SPECIAL_BLOCK: u32 = 8;
const SPECIAL_FUNCTIONS: u32 = 128;
const SPECIAL_QP1: u32 = 2;

pub struct Hca {
    pub bus: Bus,
    pub events: Events,
    pub cqs: Cqs,
    pub srqs: Srqs,
    pub regions: Regions,
    pub qps: BTreeMap<u32, Qp>,
    pub special_qp_base: u32,
    /// Queue pairs with work that no doorbell will announce.
    pub polled: BTreeSet<u32>,
    pub next_poll: Option<Instant>,
}

impl Hca {
    pub fn new(bus: Bus) -> Self {
        Self {
            bus,
            events: Events::default(),
            cqs: Cqs::default(),
            srqs: Srqs::default(),
            regions: Regions::default(),
            qps: BTreeMap::new(),
            special_qp_base: 0,
            polled: BTreeSet::new(),
            next_poll: None,
        }
    }

    pub fn close(&mut self) {
        self.bus.settings = Settings::default();
        (self.events, self.cqs, self.srqs, self.regions) = Default::default();
        (self.qps, self.special_qp_base, self.polled, self.next_poll) = Default::default();
    }

    pub fn post_async(&mut self, event: Event) {
        self.events.post_async(&mut self.bus, event);
    }

    pub fn complete(&mut self, owner: usize, cqn: u32, completion: Completion) {
        self.cqs
            .complete(&mut self.bus, &mut self.events, owner, cqn, completion);
    }

    /// Has the queue pair looked at again soon.
    pub fn poll_later(&mut self, qpn: u32) {
        self.polled.insert(qpn);
        self.next_poll.get_or_insert(self.bus.now + POLL_INTERVAL);
    }

    pub fn create_qp(&mut self, command: &Command) -> Outcome {
        let qpn = index(command.modifier, LOG_QPS)?;
        self.qps.insert(qpn, Qp::new(&self.bus, command)?);
        Ok(())
    }

    pub fn update_qp(&mut self, command: &Command) -> Outcome {
        let qp = self
            .qps
            .get_mut(&command.modifier)
            .ok_or(Status::BadQpState)?;
        qp.update(&self.bus.mailbox(command)?);
        Ok(())
    }

    /// A queue pair in the reset state has no context, and reads as zeroes.
    pub fn query_qp(&self, command: &Command) -> Outcome {
        let mut context = [0; context::SIZE];
        if let Some(qp) = self.qps.get(&command.modifier) {
            context = qp.context;
            context::STATE.set(&mut context, qp.state as u64);
        }
        self.bus.reply(command, &context)
    }

    /// The card's number for the queue pair that a packet at `port` names.
    pub fn internal_qpn(&self, port: usize, on_wire: u32) -> u32 {
        match on_wire {
            0 => self.special_qp_base + port as u32,
            1 => self.special_qp_base + SPECIAL_QP1 + port as u32,
            qpn => qpn,
        }
    }

    /// The number of a function's proxy for a port's QP1; its end of the tunnel.
    pub fn proxy_qp1(&self, port: usize, function: usize) -> u32 {
        self.internal_qpn(port, 1) + SPECIAL_BLOCK * (1 + function as u32)
    }

    /// The function whose proxy for QP1 this is.
    pub fn proxy_owner(&self, qpn: u32) -> Option<usize> {
        let offset = qpn.checked_sub(self.proxy_qp1(0, PF))?;
        let (function, port) = (offset / SPECIAL_BLOCK, offset % SPECIAL_BLOCK);
        (port < MAX_PORTS as u32 && function < SPECIAL_FUNCTIONS).then_some(function as usize)
    }

    /// The function that this queue pair of the PF's is the tunnel to.
    pub fn tunnel_target(&self, qpn: u32) -> Option<usize> {
        self.proxy_owner(qpn.checked_sub(SPECIAL_BLOCK * SPECIAL_FUNCTIONS)?)
    }
}
