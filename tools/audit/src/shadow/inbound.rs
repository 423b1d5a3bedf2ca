// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from the wire to a function.

use protocol::{DropReason, End, Function, Link, Mad, Message, Opening, Verdict};

use super::{blame_early_free, is_timeout_rej, name, struck, Request, Shadow};
use crate::findings::{Fault, Findings, Harm};
use crate::freed::Freed;
use crate::passage::{Outcome, Passage};
use crate::probes::Way;

/// Whom an inbound MAD is about.
enum Subject {
    /// The core knows as much of it as the module would have.
    Known {
        function: Option<Function>,
        opening: Option<Opening>,
    },
    Freed(Freed),
    NotFollowed,
}

impl Shadow {
    pub(super) fn judge_inbound(
        &mut self,
        passage: &Passage,
        findings: &mut Findings,
    ) -> Option<Function> {
        let mut mad = Mad(passage.call.mad);
        let is_dropped = matches!(passage.outcome, Outcome::Dropped);
        match self.prepare_inbound(&mut mad, passage) {
            Subject::Known { function, opening } => {
                return self.compare(mad, passage, function, opening.as_ref(), findings);
            }
            _ if is_dropped => findings.unjudged_drops += 1,
            Subject::Freed(freed) => blame_early_free(&freed, &mad, false, findings),
            Subject::NotFollowed => findings.unjudged_passes += 1,
        }
        None
    }

    /// Gives the core a MAD that is meant for `function`, if that is known.
    fn compare(
        &mut self,
        mut mad: Mad,
        passage: &Passage,
        function: Option<Function>,
        opening: Option<&Opening>,
        findings: &mut Findings,
    ) -> Option<Function> {
        let (link, addressee) = match passage.call.way {
            Way::In(slave) => (Link::InfiniBand, Function::new(slave)),
            _ => (Link::Roce, None),
        };
        let is_dropped = matches!(passage.outcome, Outcome::Dropped);
        let receiver = passage.slave().and_then(Function::new);
        let verdict = self.core.demux(link, &mut mad.0);
        self.follow_core(findings);
        if let (Link::Roce, Some(receiver)) = (link, receiver) {
            self.core.map.charge_request(receiver, &mad);
        }
        let drop_for = |reason| Harm::Dropped {
            struck: struck(&mad, false),
            reason,
        };

        let owner = match verdict {
            Verdict::Pass(owner) => owner,
            Verdict::Drop(_) if is_dropped => return None,
            // The C code found the GUID's function, and the probes have not shown which.
            Verdict::Drop(DropReason::UnknownGid) if mad.req_target_guid() != 0 => {
                findings.unjudged_passes += 1;
                return None;
            }
            Verdict::Drop(reason) => {
                (findings.harms).add(function.or(receiver), drop_for(reason.name()), opening);
                return None;
            }
        };

        // The module would leave the driver's choice standing, and that is the wrong function.
        if let (None, Some(to), Some(_)) = (owner, addressee, function) {
            if Some(to) != function {
                if receiver == function {
                    let mad = name(&mad);
                    (findings.harms).add(function, Harm::SentElsewhere { mad, to }, opening);
                }
                return function;
            }
        }

        let function = owner.or(function).or(addressee);
        if is_dropped {
            (findings.faults).add(function, Fault::Dropped(struck(&mad, false)), opening);
            return function;
        }
        let Some(to) = (passage.slave()).filter(|_| function.is_some() && receiver != function)
        else {
            return function;
        };
        if let (Link::Roce, Some(owner)) = (link, owner) {
            // A guest that bonds two functions gets its peer's messages through either.
            if self.core.map.is_from_peer(owner, None, &mad) {
                return function;
            }
            (findings.harms).add(function, drop_for("misaddressed"), opening);
        }
        let mad = name(&mad);
        (findings.faults).add(function, Fault::Misrouted { mad, to }, opening);
        function
    }

    /// Makes an inbound MAD ready for the core, and says whom it is about.
    fn prepare_inbound(&mut self, mad: &mut Mad, passage: &Passage) -> Subject {
        let wire_id = match mad.message() {
            None => {
                return Subject::Known {
                    function: None,
                    opening: None,
                }
            }
            Some(message @ (Message::Req | Message::SidrReq)) => {
                return self.prepare_request(mad, message, passage);
            }
            Some(Message::SidrRep) => mad.local_id(),
            Some(_) => mad.remote_id(),
        };
        let mut connection = self.connections.with_wire_id(wire_id);
        if let (Some(connection), Some(message), Outcome::Passed(_)) =
            (&mut connection, mad.message(), passage.outcome)
        {
            connection.timer.follow(self.driver, message, false);
        }
        let entry = connection.map(|connection| connection.entry);
        let freed = self.freed.with_wire_id(wire_id);

        // Before a REP this REJ names no id, though the C code may have given out 0. With no entry,
        // both codes go by their record of the REQ.
        if is_timeout_rej(mad) && (wire_id == 0 || freed.is_some()) {
            let request = self.requests.get(&(mad.rej_ca_guid(), mad.local_id()));
            match (request, freed) {
                (_, Some(freed)) if wire_id != 0 && freed.can_spare(Message::Rej, false) => {}
                (Some(Request { function, opening }), _) => {
                    let opening = Some(opening);
                    return Subject::Known { function, opening };
                }
                (None, _) if wire_id == 0 => return Subject::NotFollowed,
                (None, _) => {}
            }
        }
        let Some(entry) = entry else {
            return freed.map_or(Subject::NotFollowed, Subject::Freed);
        };
        match mad.message() {
            Some(Message::SidrRep) => mad.set_local_id(entry.pv_cm_id),
            _ => mad.set_remote_id(entry.pv_cm_id),
        }
        Subject::Known {
            function: Some(entry.function),
            opening: Some(entry.opening),
        }
    }

    /// The C code looks a request's GUID up in the table that the module would use, so its answer
    /// stands in for that table.
    fn prepare_request(&mut self, mad: &Mad, message: Message, passage: &Passage) -> Subject {
        let host = &mut self.core.host;
        let opening = Opening::of(mad, message, End::Peer, passage.call.port, host.now);
        let receiver = passage.slave().and_then(Function::new);
        let mut function = None;
        if message == Message::Req {
            host.guids.fill(0);
            if let Some(receiver) = receiver {
                host.guids[usize::from(receiver.number())] = mad.req_target_guid();
            }
            let request = Request {
                function: receiver,
                opening,
            };
            (self.requests).insert((mad.req_ca_guid(), mad.local_id()), request);
        } else if passage.call.way == Way::In(0) && mad.req_target_guid() != 0 {
            // A SIDR_REQ has private data there. A sender that puts a function's GUID into it
            // reaches that function through the C code, even with no GRH.
            function = receiver;
        }
        let opening = Some(opening);
        Subject::Known { function, opening }
    }
}
