// SPDX-License-Identifier: GPL-2.0

//! Reliable connections. A message is copied whole, with no packets or sequence numbers.

use crate::{
    card::Card,
    cq::{cqe, Completion, Syndrome},
    eq::{Event, Kind},
    layout::Field,
    port,
    qp::{context, Qp, State, Transport},
    receive::{segment, Receive},
    region::{Access, Domain, Segment},
    send::{control, opcode, Progress, Request, MAX_MESSAGE},
};
use std::{
    mem,
    time::{Duration, Instant},
};

/// The segment that names the far end of an RDMA read or write.
pub mod remote {
    use super::Field;

    pub const SIZE: usize = 16;
    pub const ADDRESS: Field = Field::be64(0);
    pub const KEY: Field = Field::be32(8);
}

const RNR_RETRY_FOR_EVER: u32 = 7;

/// Why a send waits, as the error that it will end in, and since when.
#[derive(Clone, Copy)]
pub struct Stall {
    error: Syndrome,
    since: Instant,
}

/// The queue pair at the other end.
#[derive(Clone, Copy)]
struct Peer {
    qpn: u32,
    domain: Domain,
    allows_reads: bool,
    allows_writes: bool,
    rnr_timer: u32,
}

/// How long the sender tries when no one answers; `None` is for ever.
fn patience_with_silence(qp: &Qp) -> Option<Duration> {
    let exponent = qp.get(context::ACK_TIMEOUT);
    (exponent != 0).then(|| Duration::from_nanos(4096 << exponent) * (qp.get(context::RETRIES) + 1))
}

/// How long the sender tries when the receiver is not ready (RNR); `None` is for ever.
fn patience_with_rnr(qp: &Qp, timer: u32) -> Option<Duration> {
    let microseconds = match timer {
        0 => 655_360,
        1 => 10,
        _ => (10 + 5 * u64::from(timer % 2)) << (timer / 2),
    };
    let retries = qp.get(context::RNR_RETRIES);
    (retries != RNR_RETRY_FOR_EVER).then(|| Duration::from_micros(microseconds) * retries)
}

fn remote_segment(bytes: &[u8], length: usize) -> Segment {
    Segment {
        key: remote::KEY.get(bytes),
        address: remote::ADDRESS.get64(bytes),
        length,
    }
}

impl Card {
    pub(crate) fn send_reliable(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let operation = match request.get(control::OPCODE) {
            opcode::SEND | opcode::SEND_WITH_IMMEDIATE => Self::send_message,
            opcode::WRITE | opcode::WRITE_WITH_IMMEDIATE => Self::write_remote,
            opcode::READ => Self::read_remote,
            _ => return Err(Syndrome::LocalOperation),
        };
        let needs_receive = !matches!(request.get(control::OPCODE), opcode::WRITE | opcode::READ);
        match self.reach_peer(request.qpn) {
            // Asked first, so that a long message is not copied at each try.
            Some(peer) if needs_receive && !self.has_receive(peer.qpn) => {
                self.wait_for_receive(request, peer)
            }
            Some(peer) => operation(self, request, peer),
            None => self.wait(request, Syndrome::RetriesExceeded, patience_with_silence),
        }
    }

    fn reach_peer(&mut self, qpn: u32) -> Option<Peer> {
        let qp = self.hca.qps.get(&qpn)?;
        let gid = context::REMOTE_GID.get(&qp.context);
        let is_routed = self.port.active
            && qp.get(context::REMOTE_LID) == u32::from(port::LID)
            && port::pkey(qp.get(context::PKEY_INDEX)) == port::DEFAULT_PKEY
            && (!qp.has(context::HAS_GRH) || self.port.index_of(gid).is_some());
        let peer_qpn = qp.get(context::REMOTE_QP);

        let other = self.hca.qps.get_mut(&peer_qpn).filter(|other| {
            is_routed
                && other.transport == Transport::Reliable
                && other.can_receive()
                && other.get(context::REMOTE_QP) == qpn
                && self.bus.memory(other.domain.owner).is_ok()
        })?;
        let peer = Peer {
            qpn: peer_qpn,
            domain: other.domain,
            allows_reads: other.has(context::REMOTE_READ),
            allows_writes: other.has(context::REMOTE_WRITE),
            rnr_timer: other.get(context::RNR_TIMER),
        };
        if !mem::replace(&mut other.has_received, true) && other.state == State::ReadyToReceive {
            self.post_async(Event::about(Kind::CommunicationEstablished, peer_qpn));
        }
        Some(peer)
    }

    fn wait(
        &mut self,
        request: &Request,
        error: Syndrome,
        patience: impl Fn(&Qp) -> Option<Duration>,
    ) -> Result<Progress, Syndrome> {
        let qp = self.hca.qps.get_mut(&request.qpn).ok_or(error)?;
        let since = match qp.stall {
            Some(stall) if stall.error == error => stall.since,
            _ => self.now,
        };
        qp.stall = Some(Stall { error, since });
        match patience(qp) {
            Some(patience) if self.now - since >= patience => Err(error),
            _ => Ok(Progress::Waiting),
        }
    }

    fn wait_for_receive(&mut self, request: &Request, peer: Peer) -> Result<Progress, Syndrome> {
        self.wait(request, Syndrome::RnrRetriesExceeded, |qp| {
            patience_with_rnr(qp, peer.rnr_timer)
        })
    }

    /// Fails the peer for a request that it cannot serve, and says what the sender is told.
    fn refuse(&mut self, request: &Request, peer: Peer, event: Kind) -> Syndrome {
        // A queue pair that is its own peer fails when its request completes.
        if peer.qpn != request.qpn {
            self.fail_qp_with_event(peer.qpn, event);
        }
        match event {
            Kind::QpAccessError => Syndrome::RemoteAccess,
            _ => Syndrome::RemoteInvalidRequest,
        }
    }

    fn tell_peer(&mut self, request: &Request, peer: Peer, receive: &Receive, length: usize) {
        let kind = match request.get(control::OPCODE) {
            opcode::SEND => cqe::RECEIVED_SEND,
            opcode::SEND_WITH_IMMEDIATE => cqe::RECEIVED_SEND_WITH_IMMEDIATE,
            _ => cqe::RECEIVED_WRITE_WITH_IMMEDIATE,
        };
        let values = [
            (cqe::OPCODE, kind),
            (cqe::LENGTH, length as u64),
            (cqe::IMMEDIATE, request.immediate().unwrap_or(0).into()),
            (cqe::SOURCE_QP, request.qpn.into()),
            (cqe::SOURCE_LID, port::LID.into()),
        ];
        let completion = Completion::new(&values, request.has(control::SOLICITED));
        self.complete_receive(peer.qpn, receive, completion);
    }

    fn send_message(&mut self, request: &Request, peer: Peer) -> Result<Progress, Syndrome> {
        let (_, list) = request.split(0)?;
        let data = self.gather(request.domain, list, MAX_MESSAGE)?;
        let Some(receive) = self.take_receive(peer.qpn) else {
            return self.wait_for_receive(request, peer);
        };
        if let Err(syndrome) = self.scatter(receive.domain, &receive.segments, &data) {
            self.complete_receive(peer.qpn, &receive, Completion::error(syndrome));
            if peer.qpn != request.qpn {
                self.fail_qp(peer.qpn);
            }
            return Err(match syndrome {
                Syndrome::LocalLength => Syndrome::RemoteInvalidRequest,
                _ => Syndrome::RemoteOperation,
            });
        }
        self.tell_peer(request, peer, &receive, data.len());
        Ok(Progress::Done(data.len()))
    }

    fn write_remote(&mut self, request: &Request, peer: Peer) -> Result<Progress, Syndrome> {
        let (remote, list) = request.split(remote::SIZE)?;
        let data = self.gather(request.domain, list, MAX_MESSAGE)?;
        if !peer.allows_writes {
            return Err(self.refuse(request, peer, Kind::QpInvalidRequest));
        }
        let target = remote_segment(remote, data.len());
        self.write_segment(peer.domain, Access::Remote, target, &data)
            .map_err(|_| self.refuse(request, peer, Kind::QpAccessError))?;
        if request.immediate().is_some() {
            let Some(receive) = self.take_receive(peer.qpn) else {
                return self.wait_for_receive(request, peer);
            };
            self.tell_peer(request, peer, &receive, data.len());
        }
        Ok(Progress::Done(data.len()))
    }

    fn read_remote(&mut self, request: &Request, peer: Peer) -> Result<Progress, Syndrome> {
        let (remote, list) = request.split(remote::SIZE)?;
        let segments: Vec<_> = list
            .chunks_exact(segment::SIZE)
            .map(Segment::parse)
            .collect();
        let length = segments.iter().map(|segment| segment.length).sum();
        if length > MAX_MESSAGE {
            return Err(Syndrome::LocalLength);
        }
        if !peer.allows_reads {
            return Err(self.refuse(request, peer, Kind::QpInvalidRequest));
        }
        let (source, mut data) = (remote_segment(remote, length), Vec::new());
        self.read_segment(peer.domain, Access::Remote, source, &mut data)
            .map_err(|_| self.refuse(request, peer, Kind::QpAccessError))?;
        self.scatter(request.domain, &segments, &data)?;
        Ok(Progress::Done(length))
    }
}
