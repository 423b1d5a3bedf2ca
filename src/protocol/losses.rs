// SPDX-License-Identifier: GPL-2.0

//! What the driver does with a MAD after the map has passed it.

use super::{
    failures::{Cause, Failure, Loss},
    function::Function,
    host::Host,
    id_map::IdMap,
    mad::{End, Mad, Message},
    rules::Opening,
    store::Memory,
};

impl<M: Memory> IdMap<M> {
    /// Charges the record of a REQ from RoCE to the function that it turned out to be for.
    pub fn charge_request(&mut self, function: Function, req: &Mad) {
        let record = self.requests.sent_by(req.req_ca_guid(), req.local_id());
        if let (Some(Message::Req), Some((handle, _))) = (req.message(), record) {
            self.requests
                .charge(handle, self.accounts.of(function).owner);
        }
    }

    /// Counts and lists a translated MAD that was from `function`, or should have reached it.
    pub fn count_loss(
        &mut self,
        host: &impl Host,
        port: u8,
        function: Function,
        loss: Loss,
        outbound: bool,
        mad: &Mad,
    ) {
        let (owner, at, message) = (self.accounts.of(function).owner, host.now(), mad.message());
        let entry = match (outbound, message) {
            (_, None) | (true, Some(Message::SidrRep)) => None,
            (false, Some(Message::Req | Message::SidrReq)) => None,
            (true, _) => self.by_pv_cm_id(mad.local_id()),
            (false, Some(Message::SidrRep)) => self.by_sl_cm_id(owner, mad.local_id()),
            (false, _) => self.by_sl_cm_id(owner, mad.remote_id()),
        };
        let opening = match (entry, message) {
            (Some((_, entry)), _) => entry.connection.opening,
            (None, Some(message)) if !outbound => Opening::of(mad, message, End::Peer, port, at),
            _ => Opening::UNKNOWN,
        };
        let failure = Failure::new(at, Cause::Lost(loss), 0, opening, mad.local_id());
        self.accounts.fail(Some(function), failure);
    }
}
