// SPDX-License-Identifier: GPL-2.0

//! How a function that is at its quota gets room for one more entry.
//!
//! Many connections end with no MAD that the map sees, but their QPs show it. A function can hold
//! only so many QPs, and the default quota is higher. So a full function has entries whose QP is
//! gone or serves a newer connection, and gives up one of those. Below the quota it gives up none,
//! since a DREQ can follow the end of its QP.
//!
//! A reused QP shows as soon as a REQ or a REP names it. One that is gone has to be searched for,
//! with a lookup for each entry. The search goes round a function's entries, and each new one goes
//! on where the last has stopped:
//!
//! - Near the quota, each new connection looks a little way ahead. Under the default quota that
//!   finds dead entries faster than they are needed, however long a run of live ones is.
//! - If that has found too few, as it can under an operator's lower quota, a long search looks at
//!   all the rest. Those are rationed, so that a guest cannot make one of each MAD.

use super::{
    accounts::Account,
    entry::queue,
    function::Function,
    host::Host,
    id_map::IdMap,
    mad::Qpn,
    rules::{FreeReason, QpStatus, Standing},
    store::{Handle, Memory},
};

/// The highest quota.
pub const MOST_QUOTA: u32 = 1 << 24;

const LEAST_DEFAULT_QUOTA: u32 = 1 << 16;

/// The entries of each queue that a new connection looks at, once seven eighths of the quota seem
/// alive. Live entries are at most four fifths of the default quota, so the search is past them all
/// before another twentieth is used.
const LOOK_AHEAD: u32 = 16;

/// The lookups and evictions after which the lock is released, so that others never wait for long.
const STEPS_UNDER_LOCK: usize = 512;

/// Long searches may look at one live entry in this time, on average, which takes about a hundredth
/// of a CPU.
const NANOS_PER_LOOKUP: u64 = 32_768;

/// The default quota on a card that lets a function have `max_qps` QPs.
pub const fn default_quota(max_qps: u32) -> u32 {
    match max_qps.saturating_add(max_qps / 4) {
        ..LEAST_DEFAULT_QUOTA => LEAST_DEFAULT_QUOTA,
        MOST_QUOTA.. => MOST_QUOTA,
        quota => quota,
    }
}

/// Whether a function may have one more entry.
pub(super) enum Room {
    Made,
    Refused,
    /// The caller must release the lock, and ask again with the same [`Search`].
    Undecided,
}

/// How many entries a search has yet to look at, in each of the two queues that it goes round.
#[derive(Clone, Copy)]
pub(super) struct Search {
    presumed: u32,
    alive: u32,
}

impl Search {
    const OVER: Self = Self {
        presumed: 0,
        alive: 0,
    };

    /// One that looks at each entry once, but at no more than `most` of each queue.
    fn of(account: &Account, most: u32) -> Self {
        Self {
            presumed: account.entries(Standing::Presumed).min(most),
            alive: account.entries(Standing::Alive).min(most),
        }
    }

    /// The queue to look at next.
    fn next(&mut self) -> Option<Standing> {
        let (left, standing) = match self.presumed >= self.alive {
            true => (&mut self.presumed, Standing::Presumed),
            false => (&mut self.alive, Standing::Alive),
        };
        *left = left.checked_sub(1)?;
        Some(standing)
    }
}

/// Makes room for a connection of `function` on the QP `qpn`, if it can. `search` is the long
/// search that this MAD has begun, if any.
pub(super) fn make_room<M: Memory>(
    map: &mut IdMap<M>,
    host: &mut impl Host,
    function: Function,
    qpn: Option<Qpn>,
    search: &mut Option<Search>,
) -> Room {
    let account = map.accounts.of(function);
    let quota = account.quota.unwrap_or_else(|| host.quota());
    // A guest that resets itself again and again must not outrun the cleanup.
    if account.unfreed > quota {
        return Room::Refused;
    }
    if account.charged() < nearly(quota) {
        return Room::Made;
    }
    let mut applicant = Applicant {
        has_lookup: host.has_qp_lookup(),
        map,
        host,
        function,
        qpn,
        quota,
    };
    applicant.look_ahead();
    applicant.evict(search)
}

/// Seven eighths of a quota.
fn nearly(quota: u32) -> u32 {
    quota.saturating_sub(quota / 8)
}

/// A function that is near its quota, and wants one more entry.
struct Applicant<'a, M: Memory, H: Host> {
    map: &'a mut IdMap<M>,
    host: &'a mut H,
    has_lookup: bool,
    function: Function,
    /// The QP that the new connection names.
    qpn: Option<Qpn>,
    quota: u32,
}

impl<M: Memory, H: Host> Applicant<'_, M, H> {
    fn account(&self) -> &Account {
        self.map.accounts.of(self.function)
    }

    fn count(&self, standings: &[Standing]) -> u32 {
        let counts = standings.iter().map(|&standing| self.spare(standing));
        counts.fold(0, u32::saturating_add)
    }

    /// How many entries of one standing are not protected by their small number.
    fn spare(&self, standing: Standing) -> u32 {
        let entries = self.account().entries(standing);
        match standing {
            Standing::WithoutQp if !self.has_lookup => 0,
            Standing::WithoutQp => entries.saturating_sub(Standing::KEPT_WITHOUT_QP),
            _ => entries,
        }
    }

    #[cold]
    fn look_ahead(&mut self) {
        if !self.has_lookup {
            return;
        }
        if let Some(qpn) = self.qpn {
            let IdMap {
                entries, accounts, ..
            } = self.map;
            entries.take_qp_away(self.host, accounts, accounts.of(self.function).owner, qpn);
        }
        let mut search = Search::of(self.account(), LOOK_AHEAD);
        while self.count(&[Standing::Presumed, Standing::Alive]) >= nearly(self.quota) {
            if self.look_at_next(&mut search).is_none() {
                break;
            }
        }
    }

    /// Gives up entries until there is room, but none unless that can make enough.
    #[cold]
    fn evict(&mut self, search: &mut Option<Search>) -> Room {
        use Standing::*;
        const NEEDLESS: [Standing; 6] =
            [Finished, Disconnecting, Sidr, QpGone, QpReused, WithoutQp];

        for _ in 0..STEPS_UNDER_LOCK {
            let Some(excess) = self.account().charged().checked_sub(self.quota) else {
                return Room::Made;
            };
            if self.count(&NEEDLESS) <= excess && self.search_on(search) {
                continue;
            }
            if self.count(&NEEDLESS).saturating_add(self.spare(Presumed)) <= excess {
                return Room::Refused;
            }
            let standing = NEEDLESS
                .into_iter()
                .find(|&standing| self.spare(standing) != 0);
            let queue = queue(self.function, standing.unwrap_or(Presumed));
            let Some(victim) = self.map.entries.table.oldest(queue) else {
                return Room::Refused;
            };
            // The newer connection on its QP may have ended since, and left the QP to it.
            let may_have_qp_back = matches!(standing, Some(QpGone | QpReused));
            if !may_have_qp_back || self.has_lost_qp(victim) {
                self.map.free(self.host, victim, FreeReason::Evicted);
            }
        }
        Room::Undecided
    }

    /// Takes one step of the long search, unless that is over or cannot be afforded.
    fn search_on(&mut self, search: &mut Option<Search>) -> bool {
        let search = search.get_or_insert_with(|| self.begin_search());
        let Some(has_lost_qp) = self.look_at_next(search) else {
            return false;
        };
        // A dead entry is found only once, so the MAD that made it has paid for that.
        let account = self.map.accounts.of_mut(self.function);
        account.search_debt = account.search_debt.saturating_add((!has_lost_qp).into());
        true
    }

    fn begin_search(&mut self) -> Search {
        let now = self.host.now();
        let account = self.map.accounts.of_mut(self.function);
        let repaid = now.nanos_since(account.searched_at) / NANOS_PER_LOOKUP;
        account.search_debt = u64::from(account.search_debt).saturating_sub(repaid) as u32;
        account.searched_at = now;
        // A function that has been quiet can always afford to go once round all of its entries.
        match self.has_lookup && account.search_debt < self.quota.max(LEAST_DEFAULT_QUOTA) {
            true => Search::of(account, u32::MAX),
            false => Search::OVER,
        }
    }

    /// Whether the next entry of a search has lost its QP, or `None` if the search is over.
    fn look_at_next(&mut self, search: &mut Search) -> Option<bool> {
        let queue = queue(self.function, search.next()?);
        let next = self.map.entries.table.rotate(queue);
        Some(next.is_some_and(|handle| self.has_lost_qp(handle)))
    }

    /// Looks an entry's QP up, and moves the entry to the queue that the answer calls for.
    fn has_lost_qp(&mut self, handle: Handle) -> bool {
        let IdMap {
            entries, accounts, ..
        } = self.map;
        let Some(entry) = entries.table.get(handle) else {
            return false;
        };
        let status = match entries.look_up_qp(self.host, entry) {
            QpStatus::Held if entry.connection.qpn == self.qpn => QpStatus::Reused,
            status => status,
        };
        if status != entry.connection.qp_status {
            entries.set_qp_status(self.host, accounts, handle, status);
        }
        matches!(status, QpStatus::Gone | QpStatus::Reused)
    }
}
