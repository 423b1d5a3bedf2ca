// SPDX-License-Identifier: GPL-2.0

//! MADs on their way from a function to the wire.

use protocol::{
    About, DropReason, EntryView, Figure, Function, Mad, Message, Opening, Service, State, Verdict,
};

use super::{blame_early_free, is_timeout_rej, name, struck, Shadow};
use crate::connections::digest;
use crate::findings::{Fault, Findings, Harm};
use crate::freed::Freed;
use crate::legacy::Timer;
use crate::passage::{Outcome, Passage};

/// A MAD, and what the core made of it.
struct Sent {
    slave: i32,
    mad: Mad,
    verdict: Verdict,
    /// The entry that the core had freed under its id, if any.
    freed: Option<Freed>,
    /// Whether the core has made an entry for it.
    opens: bool,
}

impl Shadow {
    pub(super) fn judge_outbound(
        &mut self,
        slave: i32,
        passage: &Passage,
        findings: &mut Findings,
    ) {
        let function = Function::new(slave);
        let mad = Mad(passage.call.mad);
        let freed = function.and_then(|function| self.freed.of(function, mad.local_id()));

        let mut ours = mad.0;
        let verdict = self.core.multiplex(slave, &mut ours);
        let passes = matches!(verdict, Verdict::Pass(_));
        let before = (self.connections.get(Mad(ours).local_id()))
            .map(|connection| connection.entry)
            .filter(|entry| Some(entry.function) == function && entry.sl_cm_id == mad.local_id());
        let made = self.follow_core(findings);
        if let Some(function) = function {
            self.note_peak(function, findings);
        }
        let entry = before.or(made.filter(saw_request)).filter(|_| passes);
        let sent = Sent {
            slave,
            mad,
            verdict,
            freed,
            opens: made.is_some(),
        };

        if let Outcome::Dropped = passage.outcome {
            // ClassPortInfo is the one MAD that passes and is no message of a connection.
            let is_class_port_info = passes && sent.mad.message().is_none();
            if entry.is_some() || is_class_port_info {
                let fault = Fault::Dropped(struck(&sent.mad, true));
                let opening = entry.as_ref().map(|entry| &entry.opening);
                findings.faults.add(function, fault, opening);
            } else {
                findings.unjudged_drops += 1;
            }
            return;
        }

        let wire_id = passage.translated().map(|theirs| Mad(theirs).local_id());
        if let Some(freed) = sent.freed.filter(|freed| sent.needs(freed, wire_id)) {
            blame_early_free(&freed, &sent.mad, true, findings);
        } else if entry.is_none() || wire_id.is_none() {
            self.judge_unfollowed(&sent, wire_id, findings);
        }
        if let (Some(entry), Some(wire_id)) = (entry, wire_id) {
            if let Some(fault) = self.follow_c_code(entry, &sent.mad, wire_id) {
                findings.faults.add(function, fault, Some(&entry.opening));
            }
        }
    }

    /// Judges a MAD that the C code passed, and that belongs to no connection that is followed.
    fn judge_unfollowed(&mut self, sent: &Sent, wire_id: Option<u32>, findings: &mut Findings) {
        let is_untranslated_rej =
            sent.mad.message() == Some(Message::Rej) && wire_id == Some(sent.mad.local_id());
        let named = is_untranslated_rej.then(|| self.verdict_on_named_entry(sent));
        let mut blame = |reason: DropReason, opening: Option<&Opening>| {
            let harm = Harm::Dropped {
                struck: struck(&sent.mad, true),
                reason: reason.name(),
            };
            findings.harms.add(Function::new(sent.slave), harm, opening);
        };
        match (named.flatten(), sent.verdict, sent.freed) {
            (Some(Verdict::Drop(reason)), ..) => blame(reason, None),
            (_, Verdict::Drop(reason @ DropReason::Malformed), _) => blame(reason, None),
            (_, Verdict::Drop(reason), Some(freed)) if is_untranslated_rej => {
                blame(reason, Some(&freed.entry.opening));
            }
            (_, Verdict::Pass(_), _) if is_untranslated_rej || !carries_own_id(&sent.mad) => {}
            _ => {
                findings.unjudged_passes += 1;
                findings.doubtful_rejs += u64::from(is_untranslated_rej);
            }
        }
    }

    /// If a MAD has left with another function's wire id, asks the core again with the id that
    /// this connection has there.
    fn verdict_on_named_entry(&mut self, sent: &Sent) -> Option<Verdict> {
        let named = self.connections.with_wire_id(sent.mad.local_id())?.entry;
        if Some(named.function) == Function::new(sent.slave) {
            return None;
        }
        let mut mad = Mad(sent.mad.0);
        mad.set_local_id(named.pv_cm_id);
        Some(self.core.multiplex(sent.slave, &mut mad.0))
    }

    /// Follows the C code's entry through a MAD that left with `wire_id`. `entry` is the core's, as
    /// it was before that MAD or as that MAD made it.
    fn follow_c_code(&mut self, entry: EntryView, mad: &Mad, wire_id: u32) -> Option<Fault> {
        let message = mad.message()?;
        let new_timer = Timer::of_new_entry(self.driver);
        let Some(connection) = self.connections.get(entry.pv_cm_id) else {
            self.connections.add(entry, wire_id, new_timer, digest(mad));
            return None;
        };
        let now = connection.entry;
        match message {
            // It carries the requester's id alone.
            Message::SidrRep => None,
            // The REP passed before the audit began, and the REQ was a resend that crossed it.
            Message::Rtu if now.state == State::ReqSent => {
                self.connections.remove(entry.pv_cm_id);
                None
            }
            _ if wire_id == connection.wire_id => {
                connection.timer.follow(self.driver, message, true);
                if let Message::Req | Message::SidrReq = message {
                    connection.request_digest = digest(mad);
                }
                None
            }
            Message::Rej if refuses_req(mad) => None,
            Message::Rej => Some(Fault::UntranslatedRej),
            _ => {
                self.connections.add(now, wire_id, new_timer, digest(mad));
                // An id can be used again once its connection is over.
                let is_reused = matches!(entry.state, State::Closing | State::Presumed)
                    && now.state != entry.state;
                (!is_reused).then(|| Fault::WireIdChanged { mad: name(mad) })
            }
        }
    }

    /// What is closing, and a SIDR request, would make room at the quota, and so do not count.
    fn note_peak(&self, function: Function, findings: &mut Findings) {
        let stats = self.core.map.function_stats(function);
        let held =
            stats.get(Figure::Total) - stats.get(Figure::InClosing) - stats.get(Figure::InSidr);
        let peak = findings.peaks.entry(function).or_default();
        *peak = held.max(*peak);
    }
}

impl Sent {
    /// Whether the C code, which sent it with `wire_id`, had a use for the entry that is `freed`.
    fn needs(&self, freed: &Freed, wire_id: Option<u32>) -> bool {
        wire_id == Some(freed.wire_id)
            && carries_own_id(&self.mad)
            && (!self.opens || freed.is_resumed_by(&self.mad))
    }
}

fn saw_request(entry: &EntryView) -> bool {
    entry.opening.service != Service::Unknown
}

/// Whether the peer looks for the sender's wire id in this MAD.
fn carries_own_id(mad: &Mad) -> bool {
    !matches!(mad.message(), None | Some(Message::SidrRep)) && !refuses_req(mad)
}

/// The requester ignores the local id in such a REJ.
fn refuses_req(mad: &Mad) -> bool {
    mad.message() == Some(Message::Rej) && mad.about() == About::Req && !is_timeout_rej(mad)
}
