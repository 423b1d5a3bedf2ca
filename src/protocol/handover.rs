// SPDX-License-Identifier: GPL-2.0

//! Taking mappings over from the C code, and describing them for its return.

use super::{
    entry::{Ending, Entry, Role, BY_PV_CM_ID, BY_SL_CM_ID},
    memory::Memory,
    requests::Request,
    table::Keyed,
    time::Span,
    timing::Timing,
    transitions::Moment,
    EntryView, FreeReason, Function, Host, IdMap, Shortage, State,
};

/// How long the C code keeps an entry after a DREQ or a REJ.
const LEGACY_HOLD: Span = Span::from_secs(30);

/// All that the C code knows of a connection's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Legacy {
    /// A timer waits for the RTU. SIDR looks the same.
    Handshake,
    /// No timer runs.
    Established,
    /// A timer runs after a DREQ or a REJ.
    Closing,
}

impl EntryView {
    /// What the C code should be brought to believe about this entry.
    pub fn legacy(&self) -> Legacy {
        match (self.state, self.deadline) {
            (State::Closing, _) => Legacy::Closing,
            (_, None) => Legacy::Established,
            (_, Some(_)) => Legacy::Handshake,
        }
    }
}

impl<M: Memory> IdMap<M> {
    /// Adds one of the C code's entries, with its wire id, whatever the quota.
    pub fn inherit(
        &mut self,
        host: &mut impl Host,
        function: Function,
        sl_cm_id: u32,
        pv_cm_id: u32,
        legacy: Legacy,
    ) -> Result<(), Shortage> {
        let at = Moment::of(host);
        let owner = self.accounts.of(function).owner;
        let mut entry = Entry {
            pv_cm_id,
            role: Role::Inherited,
            state: State::Inherited,
            ..Entry::blank(owner, sl_cm_id, at.now)
        };
        // Neither deadline is sooner than the C code's timer.
        match legacy {
            Legacy::Established => {}
            Legacy::Handshake => entry.deadline = at.after_window(&Timing::DEFAULT),
            Legacy::Closing => {
                (entry.state, entry.ending) = (State::Closing, Ending::Disconnecting);
                entry.deadline = at
                    .now
                    .after(LEGACY_HOLD)
                    .max(at.after_hold(&Timing::DEFAULT));
            }
        }

        // A race between its ports can leave the C code with two entries for one id.
        for by in [BY_SL_CM_ID, BY_PV_CM_ID] {
            if let Some((handle, _)) = self.entries.look_up(by, entry.key(by)) {
                self.free(host, handle, FreeReason::Evicted);
            }
        }
        let inserted = self.insert(host, entry);
        inserted.map(drop).map_err(Shortage::of_entries)
    }

    /// Adds one of the C code's records of an inbound REQ, within the usual cap.
    pub fn inherit_request(
        &mut self,
        host: &impl Host,
        function: Function,
        peer_cm_id: u32,
    ) -> Result<(), Shortage> {
        let owner = self.accounts.of(function).owner;
        let request = Request::inherited(owner, peer_cm_id, Moment::of(host));
        let recorded = self.requests.record(&mut self.accounts, request);
        recorded.map_err(Shortage::of_requests)
    }

    /// One page of the InfiniBand REQs that a timeout REJ may still follow, each as its function
    /// and its sender's id, or `None` past the last.
    pub fn request_page(&self, page: usize) -> Option<impl Iterator<Item = (Function, u32)> + '_> {
        self.requests.page(&self.accounts, page)
    }
}
