// SPDX-License-Identifier: GPL-2.0

//! Reliable connections. A message is copied whole, with no packets or sequence numbers.

use crate::{
    base::layout::Field,
    network::port::{self, Port},
    queues::{
        cq::{cqe, Completion, Syndrome},
        eq::{Event, Kind},
        qp::{context, Qp, Stall, State, Transport},
        region::{registration, Access},
        wqe::{control, opcode, segment, Domain, Receive, Request, Segment, MAX_MESSAGE},
    },
    transport::{
        engine::{Engine, Progress},
        vlan,
    },
};
use std::{mem, time::Duration};
use wire::Link;

/// The segment that names the far end of an RDMA read or write.
pub mod remote {
    use super::Field;

    pub const SIZE: usize = 16;
    pub const ADDRESS: Field = Field::be64(0);
    pub const KEY: Field = Field::be32(8);
}

/// The segment of a request to invalidate a key of the sender's own.
pub mod invalidation {
    use super::Field;

    pub const SIZE: usize = 32;
    pub const KEY: Field = Field::be32(8);
}

const RNR_RETRY_FOR_EVER: u32 = 7;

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

/// Whether what `qp` sends from `near` gets to `other` at `far`.
fn is_routed((qp, near): (&Qp, &Port), (other, far): (&Qp, &Port)) -> bool {
    let has_address = match near.link {
        Link::InfiniBand => qp.get(context::REMOTE_LID) == u32::from(far.lid()),
        Link::Ethernet => {
            far.has_mac(context::REMOTE_MAC.get64(&qp.context))
                && vlan::own(qp, near).unwrap_or(0) == vlan::own(other, far).unwrap_or(0)
        }
    };
    let gid = context::REMOTE_GID.get(&qp.context);
    near.active
        && far.carries(near.link)
        && has_address
        && port::pkey(qp.get(context::PKEY_INDEX)) == port::DEFAULT_PKEY
        && (!qp.has(context::HAS_GRH) || far.index_of(gid).is_some())
}

impl Engine {
    pub fn send_reliable(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        let operation = match request.get(control::OPCODE) {
            opcode::REGISTER | opcode::INVALIDATE => return self.change_region(request),
            opcode::SEND | opcode::SEND_WITH_IMMEDIATE | opcode::SEND_WITH_INVALIDATE => {
                Self::send_message
            }
            opcode::WRITE | opcode::WRITE_WITH_IMMEDIATE => Self::write_remote,
            opcode::READ => Self::read_remote,
            _ => return Err(Syndrome::LocalOperation),
        };
        let needs_receive = !matches!(request.get(control::OPCODE), opcode::WRITE | opcode::READ);
        match self.reach_peer(request.qpn) {
            // Asked first, so that a long message is not copied at each try.
            Some(peer) if needs_receive && !self.hca.has_receive(peer.qpn) => {
                self.wait_for_receive(request, peer)
            }
            Some(peer) => operation(self, request, peer),
            None => self.wait(request, Syndrome::RetriesExceeded, patience_with_silence),
        }
    }

    /// Registers or invalidates, neither of which concerns the peer.
    fn change_region(&mut self, request: &Request) -> Result<Progress, Syndrome> {
        if !self.sender(request)?.0.has(context::MAY_REGISTER) {
            return Err(Syndrome::LocalOperation);
        }
        let (regions, bus) = (&mut self.hca.regions, &self.hca.bus);
        match request.get(control::OPCODE) {
            opcode::REGISTER => {
                regions.register(bus, request.domain, request.split(registration::SIZE)?.0)
            }
            _ => regions.invalidate(
                bus,
                request.domain,
                invalidation::KEY.get(request.split(invalidation::SIZE)?.0),
            ),
        }
        .map_err(|_| Syndrome::Registration)?;
        Ok(Progress::Done(0))
    }

    fn reach_peer(&mut self, qpn: u32) -> Option<Peer> {
        let end = |qpn| {
            let qp = self.hca.qps.get(&qpn)?;
            Some((qp, self.ports.get(qp.port())?))
        };
        let near = end(qpn)?;
        let peer_qpn = near.0.get(context::REMOTE_QP);
        let is_routed = is_routed(near, end(peer_qpn)?);

        let other = self.hca.qps.get_mut(&peer_qpn).filter(|other| {
            is_routed
                && other.transport == Transport::Reliable
                && other.can_receive()
                && other.get(context::REMOTE_QP) == qpn
                && self.hca.bus.memory(other.domain.owner).is_ok()
        })?;
        let peer = Peer {
            qpn: peer_qpn,
            domain: other.domain,
            allows_reads: other.has(context::REMOTE_READ),
            allows_writes: other.has(context::REMOTE_WRITE),
            rnr_timer: other.get(context::RNR_TIMER),
        };
        if !mem::replace(&mut other.has_received, true) && other.state == State::ReadyToReceive {
            self.hca
                .post_async(Event::about(Kind::CommunicationEstablished, peer_qpn));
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
            _ => self.hca.bus.now,
        };
        qp.stall = Some(Stall { error, since });
        match patience(qp) {
            Some(patience) if self.hca.bus.now - since >= patience => Err(error),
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
            self.hca.fail_qp_with_event(peer.qpn, event);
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
            opcode::SEND_WITH_INVALIDATE => cqe::RECEIVED_SEND_WITH_INVALIDATE,
            _ => cqe::RECEIVED_WRITE_WITH_IMMEDIATE,
        };
        let values = [
            (cqe::OPCODE, kind),
            (cqe::LENGTH, length as u64),
            (cqe::IMMEDIATE, request.get(control::IMMEDIATE).into()),
            (cqe::SOURCE_QP, request.qpn.into()),
            (
                cqe::SOURCE_LID,
                self.sender(request)
                    .map_or(0, |(_, port)| port.lid().into()),
            ),
        ];
        let completion = Completion::new(&values, request.has(control::SOLICITED));
        self.hca.complete_receive(peer.qpn, receive, completion);
    }

    fn send_message(&mut self, request: &Request, peer: Peer) -> Result<Progress, Syndrome> {
        let data = self.gather(request, &request.body, MAX_MESSAGE)?;
        if request.get(control::OPCODE) == opcode::SEND_WITH_INVALIDATE {
            self.hca
                .regions
                .invalidate(&self.hca.bus, peer.domain, request.get(control::IMMEDIATE))
                .map_err(|_| self.refuse(request, peer, Kind::QpAccessError))?;
        }
        let Some(receive) = self.hca.take_receive(peer.qpn) else {
            return self.wait_for_receive(request, peer);
        };
        if let Err(syndrome) =
            self.hca
                .regions
                .scatter(&self.hca.bus, receive.domain, &receive.segments, &data)
        {
            self.hca
                .complete_receive(peer.qpn, &receive, Completion::error(syndrome));
            if peer.qpn != request.qpn {
                self.hca.fail_qp(peer.qpn);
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
        let data = self.gather(request, list, MAX_MESSAGE)?;
        if !peer.allows_writes {
            return Err(self.refuse(request, peer, Kind::QpInvalidRequest));
        }
        let target = remote_segment(remote, data.len());
        self.hca
            .regions
            .write_segment(&self.hca.bus, peer.domain, Access::Remote, target, &data)
            .map_err(|_| self.refuse(request, peer, Kind::QpAccessError))?;
        if request.immediate().is_some() {
            let Some(receive) = self.hca.take_receive(peer.qpn) else {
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
        self.hca
            .regions
            .read_segment(
                &self.hca.bus,
                peer.domain,
                Access::Remote,
                source,
                &mut data,
            )
            .map_err(|_| self.refuse(request, peer, Kind::QpAccessError))?;
        self.hca
            .regions
            .scatter(&self.hca.bus, request.domain, &segments, &data)?;
        Ok(Progress::Done(length))
    }
}
