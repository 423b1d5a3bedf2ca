// SPDX-License-Identifier: GPL-2.0

//! The five MADs of a connection that goes by the book, and its expiry, at the least cost.
//!
//! A shortcut does exactly what the general rules would, or else declines and changes nothing. It
//! reports no event, needs no memory and never brings [`IdMap::next_deadline`] nearer, so its
//! caller has nothing to follow up.

use super::{
    arena::{Due, Handle, SLOTS},
    entry::{Ending, Entry, Links, Role, BY_PV_CM_ID, BY_SL_CM_ID},
    eviction::Class,
    function::Account,
    id_map::Entries,
    memory::Memory,
    requests::{id_key, Request, BY_ID},
    stats::Tally,
    time::Deadline,
    transitions::{Moment, Origin},
    wire_ids::{Released, WireIds},
    FreeReason, Function, Host, IdMap, Instant, Link, Mad, Message, State,
};

const REQ: u8 = Message::Req as u8;
const REP: u8 = Message::Rep as u8;
const RTU: u8 = Message::Rtu as u8;
const DREQ: u8 = Message::Dreq as u8;
const DREP: u8 = Message::Drep as u8;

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
        match mad.attribute_if_sent()? {
            REQ => self.send_req(host, function, mad),
            REP => self.send_rep(host, function, mad),
            RTU => self.send_usual(host, function, Message::Rtu, mad),
            DREQ => self.send_usual(host, function, Message::Dreq, mad),
            DREP => self.send_usual(host, function, Message::Drep, mad),
            _ => None,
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
        match mad.attribute_if_sent()? {
            REQ => self.receive_new_req(host, link, mad),
            REP => self.receive_usual(host, Message::Rep, mad).map(Some),
            RTU => self.receive_usual(host, Message::Rtu, mad).map(Some),
            DREQ => self.receive_usual(host, Message::Dreq, mad).map(Some),
            DREP => self.receive_usual(host, Message::Drep, mad).map(Some),
            _ => None,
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

    /// Frees, as [`Self::free`] would, the entries of a chunk that are due and were disconnected.
    /// None may be left over from a reset.
    #[inline(never)]
    pub(super) fn expire_usual(&mut self, chunk: usize, now: Instant) {
        let before = self.entries.arena.len();
        let mut released = Released::default();
        // From the back, where the newer entries are, which are nearer their chains' heads.
        for slot in (0..SLOTS).rev() {
            let freed = self.free_if_disconnected(Handle::new(chunk, slot), now);
            if let Some(pv_cm_id) = freed.filter(|&id| !released.contains(id)) {
                self.wire_ids.release(pv_cm_id, now);
                released = Released::with(pv_cm_id);
            }
        }
        let freed = before.wrapping_sub(self.entries.arena.len());
        self.population.shrink(freed as u32);
    }

    /// Returns the wire id, which the caller must release.
    #[inline(always)]
    fn free_if_disconnected(&mut self, handle: Handle, now: Instant) -> Option<u32> {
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
        Some(entry.pv_cm_id)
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
