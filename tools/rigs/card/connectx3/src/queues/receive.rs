// SPDX-License-Identifier: GPL-2.0

//! Receive queues.

use crate::queues::{
    cq::{cqe, Completion, Syndrome},
    hca::Hca,
    qp::{context, Qp, State},
    wqe::{posted, Receive},
};

/// So that one flush holds the card only briefly; the rest follows at the next poll.
const FLUSH_BATCH: usize = 1024;

impl Hca {
    fn own_receives(&self, qp: &Qp) -> u32 {
        let record = context::DOORBELL_RECORD.get64(&qp.context);
        match posted(&self.bus, qp.domain.owner, record, qp.rq.taken) {
            count if count <= qp.rq.size => count,
            _ => 0,
        }
    }

    pub fn has_receive(&self, qpn: u32) -> bool {
        self.qps.get(&qpn).is_some_and(|qp| match qp.srq() {
            Some(srqn) => self.srqs.waiting(&self.bus, qp.domain.owner, srqn) != 0,
            None => self.own_receives(qp) != 0,
        })
    }

    pub fn take_receive(&mut self, qpn: u32) -> Option<Receive> {
        if !self.has_receive(qpn) {
            return None;
        }
        let qp = self.qps.get_mut(&qpn)?;
        let owner = qp.domain.owner;
        if let Some(srqn) = qp.srq() {
            return self.srqs.take(&mut self.bus, &mut self.events, owner, srqn);
        }
        let mut wqe = vec![0; qp.rq.stride];
        let offset = qp.rq.offset(0);
        qp.buffer.read(&self.bus, offset, &mut wqe).ok()?;
        let receive = Receive::new(qp.domain, qp.rq.taken, &wqe);
        qp.rq.taken = qp.rq.taken.wrapping_add(1);
        Some(receive)
    }

    pub fn complete_receive(&mut self, qpn: u32, receive: &Receive, result: Completion) {
        if let Some(qp) = self.qps.get(&qpn) {
            let request = [
                (cqe::QP, qpn.into()),
                (cqe::WQE_INDEX, receive.index.into()),
            ];
            let cqn = qp.get(context::RECEIVE_CQ);
            self.complete(qp.domain.owner, cqn, result.with(&request));
        }
    }

    /// Flushes a failed queue pair's own receive queue, and keeps watching it for more.
    pub fn flush_receives(&mut self, qpn: u32) {
        let qp = self.qps.get(&qpn);
        if qp.is_some_and(|qp| qp.state == State::Error && qp.srq().is_none()) {
            for _ in 0..FLUSH_BATCH {
                let Some(receive) = self.take_receive(qpn) else {
                    break;
                };
                self.complete_receive(qpn, &receive, Completion::error(Syndrome::Flushed));
            }
            self.poll_later(qpn);
        }
    }
}
