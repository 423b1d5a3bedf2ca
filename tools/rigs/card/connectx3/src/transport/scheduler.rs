// SPDX-License-Identifier: GPL-2.0

//! Decides when each send queue runs.

use crate::{
    base::command::{Command, Outcome, Status},
    queues::{
        qp::{context, State, Transition, Transport},
        send::BATCH,
        wqe::{control, opcode, MAX_MESSAGE},
    },
    transport::engine::{Engine, Progress},
};
use std::{mem, time::Instant};

/// A queue gives way to the others after this many bytes, or a batch of requests.
const TURN: usize = MAX_MESSAGE;
const LEAST_COST: usize = TURN / BATCH;

impl Engine {
    pub fn ring_send_doorbell(&mut self, function: usize, page: u64, qpn: u32) {
        let is_own = self.hca.qps.get(&qpn).is_some_and(|qp| {
            qp.domain.owner == function && u64::from(qp.get(context::UAR_PAGE)) == page
        });
        if is_own {
            self.run_send_queue(qpn);
        }
    }

    pub fn modify_qp(&mut self, command: &Command, transition: Transition) -> Outcome {
        let context: [u8; context::SIZE] = self.hca.bus.mailbox(command)?;
        let qp = self
            .hca
            .qps
            .get_mut(&command.modifier)
            .ok_or(Status::BadQpState)?;
        qp.modify(transition, &context)?;
        // mlx4_en marks its ring as empty only after the last transition.
        if qp.transport != Transport::Ethernet {
            self.run_send_queue(command.modifier);
        }
        Ok(())
    }

    fn run_send_queue(&mut self, qpn: u32) {
        let is_stalled = self
            .hca
            .tunnel_target(qpn)
            .is_some_and(|function| self.fabric.stalled.contains(&function));
        let mut spent = 0;
        while spent < TURN {
            let qp = self
                .hca
                .qps
                .get(&qpn)
                .filter(|qp| qp.state == State::ReadyToSend);
            let Some(transport) = qp.map(|qp| qp.transport) else {
                return self.hca.flush_sends(qpn);
            };
            let Some(request) = self.hca.next_request(qpn) else {
                return;
            };
            let result = match transport {
                _ if is_stalled => break,
                _ if request.get(control::OPCODE) == opcode::NOP => Ok(Progress::Done(0)),
                Transport::Reliable => self.send_reliable(&request),
                Transport::Datagram => self.send_datagram(&request),
                Transport::Raw => self.send_raw(&request),
                Transport::Ethernet => self.send_frame(&request),
            };
            let result = match result {
                Ok(Progress::Waiting) => break,
                Ok(Progress::Done(length)) => Ok(length),
                Err(syndrome) => Err(syndrome),
            };
            spent += result.unwrap_or(0).max(LEAST_COST);
            self.hca.complete_send(&request, result);
        }
        self.hca.poll_later(qpn);
    }

    /// When [`Engine::run_timers`] next has something to do. An idle card has no deadline.
    pub fn deadline(&self) -> Option<Instant> {
        let links = self.ports.iter().map(|port| port.trained_at);
        links
            .chain([self.hca.next_poll, self.fabric.delayed.next_due()])
            .flatten()
            .min()
    }

    pub fn run_timers(&mut self) {
        let now = self.hca.bus.now;
        for port in 0..self.ports.len() {
            if self.ports[port].trained_at.is_some_and(|time| time <= now) {
                self.raise_link(port);
            }
        }
        self.release_delayed();
        if self.hca.next_poll.take_if(|time| *time <= now).is_some() {
            for qpn in mem::take(&mut self.hca.polled) {
                self.run_send_queue(qpn);
                self.hca.flush_receives(qpn);
            }
        }
    }
}
