// SPDX-License-Identifier: GPL-2.0

//! Send queues: fetching work requests, and completing or flushing them.

use crate::{
    bus::memory::Fault,
    queues::{
        cq::{cqe, Completion, Syndrome},
        eq::{Event, Kind},
        hca::Hca,
        qp::{context, State, Transport},
        wqe::{control, Request},
    },
};
use std::sync::atomic::{fence, Ordering};

/// So that one queue holds the card only briefly; the rest follows at the next poll.
pub const BATCH: usize = 256;

impl Hca {
    /// The next request of a queue that is ready to send, or has failed.
    pub fn next_request(&mut self, qpn: u32) -> Option<Request> {
        let qp = self.qps.get(&qpn)?;
        if matches!(qp.state, State::Init | State::ReadyToReceive)
            || self.bus.memory(qp.domain.owner).is_err()
        {
            return None;
        }
        self.fetch_request(qpn)
            .inspect_err(|_| self.fail_qp_with_event(qpn, Kind::QpCatastrophe))
            .ok()?
    }

    /// The next request, if the driver has written it on this lap of the queue.
    fn fetch_request(&self, qpn: u32) -> Result<Option<Request>, Fault> {
        let qp = self.qps.get(&qpn).ok_or(Fault)?;
        let offset = qp.sq.offset(0);
        let mut control = [0; control::SIZE];
        qp.buffer.read(&self.bus, offset, &mut control[..1])?;
        if control::ODD_LAP.is_set(&control) != (qp.sq.taken & qp.sq.size != 0) {
            return Ok(None);
        }
        fence(Ordering::Acquire);
        qp.buffer.read(&self.bus, offset, &mut control)?;

        // Only a request for a frame may go on into further blocks, and so wrap round.
        let size = (control::UNITS.get(&control) as usize * control::SIZE).max(control::SIZE);
        let mut wqe = match qp.transport {
            Transport::Ethernet => vec![0; size],
            _ => vec![0; size.min(qp.sq.stride)],
        };
        for (ahead, block) in (0..).zip(wqe.chunks_mut(qp.sq.stride)) {
            qp.buffer.read(&self.bus, qp.sq.offset(ahead), block)?;
        }
        Ok(Some(Request {
            qpn,
            domain: qp.domain,
            control,
            blocks: wqe.len().div_ceil(qp.sq.stride) as u32,
            body: wqe.split_off(control::SIZE),
        }))
    }

    pub fn complete_send(&mut self, request: &Request, result: Result<usize, Syndrome>) {
        let qpn = request.qpn;
        let Some(qp) = self.qps.get_mut(&qpn) else {
            return;
        };
        let (cqn, index) = (qp.get(context::SEND_CQ), qp.sq.taken);
        qp.sq.taken = index.wrapping_add(request.blocks);
        qp.stall = None;
        let is_first_error = result.is_err() && qp.state == State::ReadyToSend;
        let is_reliable = qp.transport == Transport::Reliable;
        if is_first_error && !is_reliable {
            qp.state = State::SendError;
        }

        let completion = match result {
            Ok(_) if !request.has(control::SIGNALED) => return,
            Ok(length) => {
                let opcode = request.get(control::OPCODE).into();
                Completion::new(
                    &[(cqe::OPCODE, opcode), (cqe::LENGTH, length as u64)],
                    false,
                )
            }
            Err(syndrome) => Completion::error(syndrome),
        };
        let completion = completion.with(&[
            (cqe::QP, qpn.into()),
            (cqe::WQE_INDEX, index.into()),
            (cqe::IS_SEND, 1),
        ]);
        self.complete(request.domain.owner, cqn, completion);

        if let (true, Err(syndrome)) = (is_first_error, result) {
            self.bus
                .note(format_args!("QP {qpn:#x}: a send failed: {syndrome:?}"));
            if is_reliable {
                self.fail_qp(qpn);
            }
        }
    }

    pub fn flush_sends(&mut self, qpn: u32) {
        for _ in 0..BATCH {
            let Some(request) = self.next_request(qpn) else {
                return;
            };
            self.complete_send(&request, Err(Syndrome::Flushed));
        }
        self.poll_later(qpn);
    }

    /// Enters the error state, in which all requests, present and future, are flushed.
    pub fn fail_qp(&mut self, qpn: u32) {
        let qp = self.qps.get_mut(&qpn);
        let Some(qp) = qp.filter(|qp| qp.state != State::Error) else {
            return;
        };
        qp.state = State::Error;
        if qp.srq().is_some() {
            self.post_async(Event::about(Kind::LastWqeReached, qpn));
        }
        self.flush_sends(qpn);
        self.flush_receives(qpn);
    }

    /// Fails a queue pair for a reason that no completion can carry.
    pub fn fail_qp_with_event(&mut self, qpn: u32, reason: Kind) {
        if (self.qps.get(&qpn)).is_some_and(|qp| qp.state != State::Error) {
            self.post_async(Event::about(reason, qpn));
            self.fail_qp(qpn);
        }
    }
}
