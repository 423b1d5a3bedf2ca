// SPDX-License-Identifier: GPL-2.0

//! Send queues: fetching work requests (WQEs), gathering their data and completing them.

use crate::{
    card::Card,
    cq::{cqe, Completion, Syndrome},
    eq::Kind,
    firmware::LOG_MESSAGE_SIZE,
    layout::Field,
    memory::Fault,
    qp::{context, State, Transport},
    receive::segment,
    region::{Access, Domain, Segment},
};
use std::sync::atomic::{fence, Ordering};

/// The segment that every request begins with.
pub mod control {
    use super::Field;

    pub const SIZE: usize = 16;
    pub const ODD_LAP: Field = Field::be8(0).bit(7);
    pub const OPCODE: Field = Field::be8(3).bits(0, 5);
    /// The request's size, in units of this segment's.
    pub const UNITS: Field = Field::be8(7).bits(0, 6);
    pub const SIGNALED: Field = Field::be32(8).bits(2, 2);
    pub const SOLICITED: Field = Field::be32(8).bit(1);
    pub const LOOPBACK: Field = Field::be32(8).bit(0);
    pub const IMMEDIATE: Field = Field::be32(12);
}

pub mod opcode {
    pub const NOP: u32 = 0x00;
    pub const WRITE: u32 = 0x08;
    pub const WRITE_WITH_IMMEDIATE: u32 = 0x09;
    pub const SEND: u32 = 0x0a;
    pub const SEND_WITH_IMMEDIATE: u32 = 0x0b;
    pub const READ: u32 = 0x10;
}

pub const MAX_MESSAGE: usize = 1 << LOG_MESSAGE_SIZE;
const INLINE_HEADER: usize = 4;

/// A queue gives way to the others after this many bytes, or 256 requests.
const TURN: usize = MAX_MESSAGE;
const LEAST_COST: usize = TURN / 256;

pub enum Progress {
    /// So many bytes were moved.
    Done(usize),
    /// To be tried again.
    Waiting,
}

/// A copy of a request, which the guest can no longer change.
pub struct Request {
    pub qpn: u32,
    pub domain: Domain,
    control: [u8; control::SIZE],
    /// What follows the control segment.
    body: Vec<u8>,
}

impl Request {
    pub fn get(&self, field: Field) -> u32 {
        field.get(&self.control)
    }

    pub fn has(&self, flag: Field) -> bool {
        flag.is_set(&self.control)
    }

    pub fn immediate(&self) -> Option<u32> {
        let with_immediate = [opcode::SEND_WITH_IMMEDIATE, opcode::WRITE_WITH_IMMEDIATE];
        (with_immediate.contains(&self.get(control::OPCODE))).then(|| self.get(control::IMMEDIATE))
    }

    /// The transport's own segment of `size` bytes, and the list of data segments after it.
    pub fn split(&self, size: usize) -> Result<(&[u8], &[u8]), Syndrome> {
        (self.body.split_at_checked(size)).ok_or(Syndrome::LocalOperation)
    }
}

impl Card {
    pub(crate) fn ring_send_doorbell(&mut self, function: usize, page: u64, qpn: u32) {
        let is_own = self.hca.qps.get(&qpn).is_some_and(|qp| {
            qp.domain.owner == function && u64::from(qp.get(context::UAR_PAGE)) == page
        });
        if is_own {
            self.run_send_queue(qpn);
        }
    }

    pub(crate) fn run_send_queue(&mut self, qpn: u32) {
        let mut spent = 0;
        while spent < TURN {
            let Some(qp) = self.hca.qps.get(&qpn) else {
                return;
            };
            let (state, transport) = (qp.state, qp.transport);
            if matches!(state, State::Init | State::ReadyToReceive)
                || self.bus.memory(qp.domain.owner).is_err()
            {
                return;
            }
            let request = match self.fetch_request(qpn) {
                Ok(Some(request)) => request,
                Ok(None) => return,
                Err(Fault) => return self.fail_qp_with_event(qpn, Kind::QpCatastrophe),
            };
            let result = match transport {
                _ if state != State::ReadyToSend => Err(Syndrome::Flushed),
                _ if request.get(control::OPCODE) == opcode::NOP => Ok(Progress::Done(0)),
                Transport::Reliable => self.send_reliable(&request),
                Transport::Datagram => self.send_datagram(&request),
                Transport::Raw => self.send_raw(&request),
            };
            let result = match result {
                Ok(Progress::Waiting) => break,
                Ok(Progress::Done(length)) => Ok(length),
                Err(syndrome) => Err(syndrome),
            };
            spent += result.unwrap_or(0).max(LEAST_COST);
            self.complete_send(&request, result);
        }
        self.poll_later(qpn);
    }

    /// The next request, if the driver has written it on this lap of the queue.
    fn fetch_request(&self, qpn: u32) -> Result<Option<Request>, Fault> {
        let qp = self.hca.qps.get(&qpn).ok_or(Fault)?;
        let offset = qp.sq.next_offset();
        let mut control = [0; control::SIZE];
        qp.buffer.read(&self.bus, offset, &mut control[..1])?;
        if control::ODD_LAP.is_set(&control) != (qp.sq.taken & qp.sq.size != 0) {
            return Ok(None);
        }
        fence(Ordering::Acquire);
        qp.buffer.read(&self.bus, offset, &mut control)?;

        let size = control::UNITS.get(&control) as usize * control::SIZE;
        let mut body = vec![0; size.clamp(control::SIZE, qp.sq.stride) - control::SIZE];
        let offset = offset + control::SIZE as u64;
        qp.buffer.read(&self.bus, offset, &mut body)?;
        Ok(Some(Request {
            qpn,
            domain: qp.domain,
            control,
            body,
        }))
    }

    fn complete_send(&mut self, request: &Request, result: Result<usize, Syndrome>) {
        let qpn = request.qpn;
        let Some(qp) = self.hca.qps.get_mut(&qpn) else {
            return;
        };
        let (cqn, index) = (qp.get(context::SEND_CQ), qp.sq.taken);
        qp.sq.taken = index.wrapping_add(1);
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
            self.note(format_args!("QP {qpn:#x}: a send failed: {syndrome:?}"));
            if is_reliable {
                self.fail_qp(qpn);
            }
        }
    }

    /// The bytes that a list of segments holds or points to, which must be `limit` at most.
    pub(crate) fn gather(
        &self,
        domain: Domain,
        mut list: &[u8],
        limit: usize,
    ) -> Result<Vec<u8>, Syndrome> {
        let mut data = Vec::new();
        while list.len() >= segment::SIZE {
            let segment = Segment::parse(list);
            if segment.length > limit - data.len() {
                return Err(Syndrome::LocalLength);
            }
            let size = if segment::IS_INLINE.is_set(list) {
                let end = INLINE_HEADER + segment.length;
                let inline = list.get(INLINE_HEADER..end);
                data.extend(inline.ok_or(Syndrome::LocalOperation)?);
                end.next_multiple_of(segment::SIZE)
            } else {
                self.read_segment(domain, Access::Local, segment, &mut data)
                    .map_err(|_| Syndrome::LocalProtection)?;
                segment::SIZE
            };
            list = list.get(size..).unwrap_or_default();
        }
        Ok(data)
    }
}
