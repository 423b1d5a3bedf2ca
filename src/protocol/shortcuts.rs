// SPDX-License-Identifier: GPL-2.0

//! The five MADs of a connection that goes by the book, and its expiry, at the least cost.
//!
//! A shortcut does exactly what the general rules would, or else declines and changes nothing. It
//! reports no event, needs no memory and never brings [`IdMap::next_deadline`] nearer, so its
//! caller has nothing to follow up.

use super::{
    arena::{Due, Handle},
    entry::{Ending, Entry, Links, Role, BY_PV_CM_ID, BY_SL_CM_ID},
    eviction::Class,
    function::Account,
    id_map::Entries,
    memory::Memory,
    requests::{id_key, Request, BY_ID},
    stats::Tally,
    time::Deadline,
    transitions::{Moment, Origin},
    wire_ids::WireIds,
    FreeReason, Function, Host, IdMap, Instant, Link, Mad, Message, State,
};

impl<M: Memory> IdMap<M> {
    /// Passes a usual MAD as [`Self::multiplex`] would, or returns `None`.
    #[inline(always)]
    pub fn multiplex_usual(
        &mut self,
        host: &impl Host,
        slave: i32,
        mad: &mut Mad<'_>,
    ) -> Option<()> {
        let function = Function::new(slave)?;
        if mad.is(Message::Req) {
            self.send_req(host, function, mad)
        } else if mad.is(Message::Rep) {
            self.send_rep(host, function, mad)
        } else if mad.is(Message::Rtu) {
            self.send_usual(host, function, Message::Rtu, mad)
        } else if mad.is(Message::Dreq) {
            self.send_usual(host, function, Message::Dreq, mad)
        } else if mad.is(Message::Drep) {
            self.send_usual(host, function, Message::Drep, mad)
        } else {
            None
        }
    }

    /// Passes a usual MAD as [`Self::demux`] would, or returns `None`. The value is the function.
    #[inline(always)]
    pub fn demux_usual(
        &mut self,
        host: &impl Host,
        link: Link,
        mad: &mut Mad<'_>,
    ) -> Option<Option<Function>> {
        if mad.is(Message::Req) {
            self.receive_new_req(host, link, mad)
        } else if mad.is(Message::Rep) {
            self.receive_usual(host, Message::Rep, mad).map(Some)
        } else if mad.is(Message::Rtu) {
            self.receive_usual(host, Message::Rtu, mad).map(Some)
        } else if mad.is(Message::Dreq) {
            self.receive_usual(host, Message::Dreq, mad).map(Some)
        } else if mad.is(Message::Drep) {
            self.receive_usual(host, Message::Drep, mad).map(Some)
        } else {
            None
        }
    }

    #[inline(always)]
    fn send_req(&mut self, host: &impl Host, function: Function, mad: &mut Mad<'_>) -> Option<()> {
        let account = self.accounts.of_mut(function);
        let (entries, ids) = (&mut self.entries, &mut self.wire_ids);
        open(host, entries, ids, account, Message::Req, None, mad)?;
        self.population.grow();
        Some(())
    }

    #[inline(always)]
    fn send_rep(&mut self, host: &impl Host, function: Function, mad: &mut Mad<'_>) -> Option<()> {
        let account = self.accounts.of_mut(function);
        let (entries, ids) = (&mut self.entries, &mut self.wire_ids);
        self.requests.table.change(
            BY_ID,
            id_key(mad.remote_id()),
            #[inline(always)]
            |handle, request, _| {
                require(
                    request.answer == Handle::NONE && request.is_answered_by(account.owner, mad),
                )?;
                let answered = Some((handle, &request.origin));
                request.answer = open(host, entries, ids, account, Message::Rep, answered, mad)?;
                Some(())
            },
        )?;
        self.population.grow();
        Some(())
    }

    #[inline(always)]
    fn send_usual(
        &mut self,
        host: &impl Host,
        function: Function,
        message: Message,
        mad: &mut Mad<'_>,
    ) -> Option<()> {
        let account = self.accounts.of_mut(function);
        let key = Entry::sl_key(account.owner, mad.local_id());
        let queued = self.entries.change(
            BY_SL_CM_ID,
            key,
            #[inline(always)]
            |handle, entry, due| {
                require(entry.peer_cm_id == mad.remote_id())?;
                match message {
                    Message::Rtu => establish(account, entry, State::RepRcvd)?,
                    Message::Dreq => disconnect(host, account, entry, due)?,
                    _ => finish_disconnecting(host, entry, due)?,
                }
                mad.set_local_id(entry.pv_cm_id);
                Some(handle)
            },
        )?;
        account.stats.multiplexed.up();
        if message == Message::Dreq {
            account
                .evictable
                .push(&mut self.entries, Class::CLOSING, queued);
        }
        Some(())
    }

    #[inline(always)]
    fn receive_new_req(
        &mut self,
        host: &impl Host,
        link: Link,
        mad: &Mad<'_>,
    ) -> Option<Option<Function>> {
        let function = match link {
            Link::Roce => None,
            Link::InfiniBand => Some(Self::addressee(host, mad)?),
        };
        let account = self.accounts.of_mut(function);
        require(self.requests.has_room_for(account) && !self.requests.has_further_from(mad))?;
        self.requests.table.insert_new(
            (id_key(mad.local_id()), None),
            #[inline(always)]
            |due| {
                let request = Request::seen(account.owner, mad, Moment::of(host));
                due.cover(request.deadline).map(|()| request)
            },
        )?;
        account.requests.up();
        account.stats.demuxed.up();
        Some(function)
    }

    #[inline(always)]
    fn receive_usual(
        &mut self,
        host: &impl Host,
        message: Message,
        mad: &mut Mad<'_>,
    ) -> Option<Function> {
        let accounts = &mut self.accounts;
        let (handle, function, links) = self.entries.change(
            BY_PV_CM_ID,
            Entry::pv_key(mad.remote_id()),
            #[inline(always)]
            |handle, entry, due| {
                let (function, links) = (entry.owner.function(), entry.links);
                let account = accounts.of_mut(function);
                require(account.owner == entry.owner)?;
                require(message == Message::Rep || entry.peer_cm_id == mad.local_id())?;
                match message {
                    Message::Rep => {
                        require(entry.state == State::ReqSent)?;
                        entry.take_rep(mad, Moment::of(host));
                        account.stats.count_move(State::ReqSent, State::RepRcvd);
                    }
                    Message::Rtu => establish(account, entry, State::RepSent)?,
                    Message::Dreq => disconnect(host, account, entry, due)?,
                    _ => finish_disconnecting(host, entry, due)?,
                }
                mad.set_remote_id(entry.sl_cm_id);
                account.stats.demuxed.up();
                Some((handle, function, links))
            },
        )?;
        match message {
            Message::Rtu => self
                .requests
                .release(accounts, links.request(), handle, None),
            Message::Dreq => {
                let queues = &mut accounts.of_mut(function).evictable;
                queues.push(&mut self.entries, Class::CLOSING, handle);
            }
            _ => {}
        }
        Some(function)
    }

    /// Frees an entry as [`Self::free`] would, if it is due and was disconnected. It must not be
    /// left over from a reset.
    #[inline(always)]
    pub(super) fn expire_usual(&mut self, handle: Handle, now: Instant) -> Option<()> {
        let entry = self.entries.remove_if(handle, |entry| {
            entry.deadline <= now.tick()
                && entry.ending == Ending::Disconnected
                && entry.role != Role::Inherited
        })?;
        let account = self.accounts.of_mut(entry.owner.function());
        account.charged.down();
        account
            .stats
            .count_free(State::Closing, FreeReason::Disconnected);
        account
            .evictable
            .remove(&mut self.entries, Class::CLOSING, entry.links);
        self.population.shrink(1);
        self.wire_ids.release(entry.pv_cm_id, now);
        Some(())
    }
}

#[inline(always)]
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

#[inline(always)]
fn open<M: Memory>(
    host: &impl Host,
    entries: &mut Entries<M>,
    wire_ids: &mut WireIds,
    account: &mut Account,
    message: Message,
    answered: Option<(Handle, &Origin)>,
    mad: &mut Mad<'_>,
) -> Option<Handle> {
    require(account.stale == 0 && account.charged < account.quota_under(host))?;
    let pv_cm_id = wire_ids.candidate();
    let keys = (
        Entry::sl_key(account.owner, mad.local_id()),
        Some(Entry::pv_key(pv_cm_id)),
    );
    let handle = entries.insert_new(
        keys,
        #[inline(always)]
        |due| {
            let at = Moment::of(host);
            let mut entry = Entry::blank(account.owner, mad.local_id(), at.now);
            let (request, origin) = answered.unwrap_or((Handle::NONE, &Origin::UNKNOWN));
            entry.start(message, mad, origin, at);
            due.cover(entry.deadline)?;
            (entry.pv_cm_id, entry.links) = (pv_cm_id, Links::to_request(request));
            account.stats.count_new(entry.state);
            Some(entry)
        },
    )?;

    mad.set_local_id(pv_cm_id);
    account.charged.up();
    account.stats.multiplexed.up();
    wire_ids.advance(|| host.now());
    Some(handle)
}

#[inline(always)]
fn establish(account: &mut Account, entry: &mut Entry, from: State) -> Option<()> {
    require(entry.state == from)?;
    entry.establish();
    account.stats.count_move(from, State::Established);
    Some(())
}

/// Leaves the entry ready to be pushed on its queue.
#[inline(always)]
fn disconnect(
    host: &impl Host,
    account: &mut Account,
    entry: &mut Entry,
    due: Due<'_>,
) -> Option<()> {
    require(entry.state == State::Established)?;
    entry.timing.forget_mra();
    close(
        entry,
        Ending::Disconnecting,
        Moment::of(host).after_window(&entry.timing),
        due,
    )?;
    entry.links = account.evictable.end(Class::CLOSING);
    account.stats.count_move(State::Established, State::Closing);
    Some(())
}

#[inline(always)]
fn finish_disconnecting(host: &impl Host, entry: &mut Entry, due: Due<'_>) -> Option<()> {
    require(entry.ending == Ending::Disconnecting)?;
    close(
        entry,
        Ending::Disconnected,
        Moment::of(host).after_hold(&entry.timing),
        due,
    )
}

#[inline(always)]
fn close(entry: &mut Entry, ending: Ending, deadline: Deadline, due: Due<'_>) -> Option<()> {
    due.cover(deadline)?;
    (entry.state, entry.ending, entry.deadline) = (State::Closing, ending, deadline);
    Some(())
}
