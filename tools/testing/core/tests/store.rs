// SPDX-License-Identifier: GPL-2.0

//! The store, compiled alone and held against a plain map.

#[path = "../../../protocol/src/directory.rs"]
mod directory;
#[path = "../../../../src/protocol/store/mod.rs"]
mod store;
#[path = "../../../../src/protocol/time.rs"]
#[expect(dead_code, reason = "the store needs only part of it")]
mod time;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use store::{
    Block, Directory, Full, Handle, HashKey, Key, Memory, Owned, Shortage, Table, Value as _, SLOTS,
};
use time::Tick;

const FIRST: usize = 0;
const SECOND: usize = 1;
const QUEUES: usize = 4;
/// In one page of an index.
const BUCKETS: usize = 512;

thread_local!(static BLOCKS: Rc<()> = Rc::default());

/// Counts its blocks.
struct Heap;
struct Counted<T>(Box<T>, #[expect(dead_code)] Rc<()>);

impl<T> std::ops::Deref for Counted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::ops::DerefMut for Counted<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl Memory for Heap {
    type Box<T> = Counted<T>;
    type Directory<T> = Vec<T>;

    fn block<T, const N: usize, H: Default>(
        item: impl FnMut(usize) -> T,
    ) -> Option<Owned<Self, T, N, H>> {
        let (items, head) = (std::array::from_fn(item), H::default());
        Some(Counted(
            Box::new(Block { items, head }),
            BLOCKS.with(Rc::clone),
        ))
    }
}

fn blocks() -> usize {
    BLOCKS.with(Rc::strong_count)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Value {
    name: u32,
    alias: u32,
    queue: usize,
    due: Tick,
}

impl store::Value for Value {
    fn key(&self, index: usize) -> Option<Key> {
        match index {
            FIRST => Some(Key(self.name, 0, 0, 0)),
            _ => (self.alias % 7 != 0).then_some(Key(0, 0, 0, self.alias)),
        }
    }

    fn queue(&self) -> usize {
        self.queue
    }

    fn due(&self) -> Tick {
        self.due
    }
}

type Values = Table<Value, Heap, 2, QUEUES>;

fn tick(number: u32) -> Tick {
    Tick(number)
}

fn table(random: &mut fastrand::Rng) -> Values {
    Table::new(HashKey([(); 5].map(|()| random.u64(..))), 2 * BUCKETS).unwrap()
}

fn insert(table: &mut Values, name: u32, queue: usize, due: Tick) -> Handle {
    let value = Value {
        name,
        alias: !name,
        queue,
        due,
    };
    loop {
        let count = table.count();
        let shortage: Option<Shortage> = table.shortage();
        match table.insert(&value) {
            Ok(handle) => return handle,
            Err(Full) => assert!(shortage.is_some()),
        }
        assert_eq!((table.count(), find::<FIRST>(table, &value)), (count, None));
        table.supply(Values::allocate(shortage.unwrap()).unwrap());
    }
}

fn set_due(table: &mut Values, handle: Handle, due: Tick) {
    table.update(handle, |value| value.due = due).unwrap();
    assert_eq!(table.get(handle).unwrap().due, due);
}

fn remove(table: &mut Values, handle: Handle) {
    let count = table.count();
    assert_eq!(
        (table.remove(handle), table.take_broken()),
        (Some(()), None)
    );
    assert_eq!(table.count(), count - 1);
}

fn find<'a, const BY: usize>(table: &'a Values, value: &Value) -> Option<(Handle, &'a Value)> {
    table.find(BY, value.key(BY)?)
}

/// Removes all that is due, and returns the names.
fn expire(table: &mut Values, now: u32) -> Vec<u32> {
    let (mut names, mut budget) = (Vec::new(), usize::MAX);
    while let Some(due) = table.take_work(tick(now), &mut budget) {
        for handle in due {
            names.push(table.get(handle).unwrap().name);
            remove(table, handle);
        }
    }
    names.sort();
    names
}

#[test]
fn keys_queues_and_deadlines_agree_with_a_map_as_it_grows_and_shrinks() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut table = table(&mut random);
    let mut model = BTreeMap::<u32, (Handle, Value)>::new();
    let mut queues = [(); QUEUES].map(|()| VecDeque::new());
    let mut now = 0;

    for step in 0..100_000u32 {
        let queue = random.usize(..QUEUES - 1);
        let due = [Tick::NEVER, tick(now + random.u32(1..1200))][random.usize(..2)];
        let is_growing = step % 50_000 < 15_000;
        let picked = model.range_mut(random.u32(..=step)..).next().map(|it| it.1);
        match (random.u8(..8), picked) {
            (..=3, _) if is_growing => {
                let earliest = table.earliest();
                assert!(!table.is_sooner());
                let handle = insert(&mut table, step, queue, due);
                assert_eq!(table.is_sooner(), table.earliest() < earliest);
                model.insert(step, (handle, *table.get(handle).unwrap()));
                queues[queue].push_back(step);
            }
            (..=1, _) => {
                queues[queue].retain(|name| model.contains_key(name));
                let oldest = queues[queue]
                    .pop_front()
                    .map(|name| model.remove(&name).unwrap().0);
                assert_eq!(table.oldest(queue), oldest);
                oldest
                    .into_iter()
                    .for_each(|handle| remove(&mut table, handle));
            }
            (4, Some((handle, value))) => {
                value.due = due;
                set_due(&mut table, *handle, Tick::NEVER);
                let (found, _) = find::<FIRST>(&table, value).unwrap();
                assert_eq!(found, *handle);
                set_due(&mut table, found, due);
            }
            (5, Some((handle, value))) => {
                queues
                    .iter_mut()
                    .for_each(|it| it.retain(|&name| name != value.name));
                queues[queue].push_back(value.name);
                value.queue = queue;
                for queue in [(queue + 1) % (QUEUES - 1), queue] {
                    table.update(*handle, |value| value.queue = queue);
                }
            }
            (6, Some((handle, value))) => {
                let old = *value;
                value.alias = step;
                table.update(*handle, |it| it.alias = step);
                assert_eq!(find::<SECOND>(&table, &old), None);
            }
            (_, Some((handle, value))) => {
                let found = Some((*handle, &*value));
                assert_eq!(find::<FIRST>(&table, value), found);
                assert_eq!(find::<SECOND>(&table, value), value.key(SECOND).and(found));
                assert_eq!(table.get(*handle), Some(&*value));
            }
            _ => {}
        }
        if step % 100 == 0 {
            let soonest = model.values().map(|it| it.1.due).min();
            assert!(table.earliest() <= soonest.unwrap_or(Tick::NEVER));
            now += [1, 1, 1, 700][random.usize(..4) * usize::from(!is_growing)];
            let due = model.values().filter(|it| it.1.due <= tick(now));
            let due: Vec<u32> = due.map(|it| it.1.name).collect();
            assert_eq!(expire(&mut table, now), due);
            due.iter().for_each(|name| _ = model.remove(name));
            let listed = (0..).map_while(|page| table.page(page)).flatten().count();
            assert_eq!((listed, table.count()), (model.len(), model.len()));
        }
    }
}

#[test]
fn a_condemned_queue_is_work_until_all_of_it_is_removed() {
    let mut table = table(&mut fastrand::Rng::with_seed(0));
    let handles = [
        (1, Tick::NEVER),
        (2, Tick::NEVER),
        (1, tick(50)),
        (0, tick(5)),
    ];
    let handles = [0, 1, 2, 3].map(|n| insert(&mut table, n as u32, handles[n].0, handles[n].1));
    assert_eq!(table.earliest(), tick(5));
    table.condemn(1);
    assert!(table.is_sooner());
    assert_eq!((table.earliest(), table.oldest(1)), (Tick::ORIGIN, None));
    for expected in [3, 0, 2] {
        assert_eq!(table.earliest(), Tick::ORIGIN);
        assert!(table.take_work(tick(5), &mut 0).is_none());
        let mut budget = 10;
        let work = table.take_work(tick(5), &mut budget).unwrap();
        assert_eq!((work.collect(), budget), (vec![handles[expected]], 8));
        remove(&mut table, handles[expected]);
    }
    assert_eq!((expire(&mut table, 5), table.count()), (vec![], 1));
    assert!(table.earliest() > tick(5));
}

#[test]
fn memory_goes_back_as_values_do() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut table = table(&mut random);
    let empty = blocks();
    for name in 0..100_000 {
        let due =
            [1, 2, 3][usize::from(random.u8(..100) == 0 || name == 0) + usize::from(name == 0)];
        insert(&mut table, name, 1, tick(due));
    }
    let full = blocks() - empty;
    assert!(
        full <= 100_000 / SLOTS + 100_000 / BUCKETS + 2,
        "{full} blocks"
    );
    for (now, most) in [(1, full * 2 / 5), (2, 10), (3, 0)] {
        expire(&mut table, now);
        assert!(
            blocks() - empty <= most,
            "{} blocks at {now}",
            blocks() - empty
        );
    }
}

#[test]
fn an_index_grows_only_past_its_least_size() {
    let mut table = table(&mut fastrand::Rng::with_seed(0));
    let empty = blocks();
    let pages = |table: &Values| blocks() - empty - table.count().div_ceil(SLOTS);
    for _ in 0..2 {
        for name in 0..2 * BUCKETS {
            insert(&mut table, name as u32, 1, tick(1));
        }
        assert_eq!(pages(&table), 0);
        insert(&mut table, u32::MAX, 1, tick(1));
        assert_eq!(pages(&table), 1);
        expire(&mut table, 1);
        assert_eq!(blocks(), empty);
    }
}

#[test]
fn trimming_leaves_the_chunks_that_hold_values_and_passes_over_gaps() {
    let mut table = table(&mut fastrand::Rng::with_seed(0));
    let empty = blocks();
    while table.reserve(100 * SLOTS).unwrap() {}
    assert_eq!(blocks() - empty, 100 + 100 * SLOTS / BUCKETS - 1);

    let names = 0..3 * SLOTS as u32;
    let handles: Vec<_> = (names.map(|name| insert(&mut table, name, 1, tick(1)))).collect();
    for &handle in &handles[SLOTS + 1..] {
        remove(&mut table, handle);
    }
    while table.trim() {}
    assert_eq!((blocks() - empty, table.take_broken()), (2, None));
    assert!(table.page(2).is_none());

    for name in SLOTS as u32 + 1..1000 {
        insert(&mut table, name, 1, tick(1));
    }
    assert_eq!(expire(&mut table, 1), Vec::from_iter(0..1000));
    assert_eq!(blocks(), empty);
}

#[test]
fn a_table_with_no_more_handles_asks_for_no_more_memory() {
    struct TwoChunks;

    impl Memory for TwoChunks {
        type Box<T> = Counted<T>;
        type Directory<T> = Vec<T>;
        const MOST_CHUNKS: usize = 2;

        fn block<T, const N: usize, H: Default>(
            item: impl FnMut(usize) -> T,
        ) -> Option<Owned<Self, T, N, H>> {
            Heap::block(item)
        }
    }

    type Small = Table<Value, TwoChunks, 2, QUEUES>;
    let mut table = Small::new(HashKey([0; 5]), 0).unwrap();
    let insert = |table: &mut Small| loop {
        match table.insert(&Value::default()) {
            Ok(handle) => break Some(handle),
            Err(Full) => table.supply(Small::allocate(table.shortage()?).unwrap()),
        }
    };
    let handles: Vec<_> = (0..3 * SLOTS).map_while(|_| insert(&mut table)).collect();
    assert_eq!(handles.len(), 2 * SLOTS);

    table.remove(handles[0]);
    assert_eq!(table.count(), 2 * SLOTS - 1);
    assert_eq!(insert(&mut table), Some(handles[0]));
}

#[test]
fn rotating_a_queue_visits_each_value_in_turn() {
    let mut table = table(&mut fastrand::Rng::with_seed(0));
    let handles = [0, 1, 2].map(|name| insert(&mut table, name, 1, Tick::NEVER));
    let visited = [(); 4].map(|()| table.rotate(1).unwrap());
    assert_eq!(visited, [0, 1, 2, 0].map(|place| handles[place]));
    assert_eq!((table.rotate(0), table.take_broken()), (None, None));
}

#[test]
fn a_stale_handle_is_reported_and_changes_nothing() {
    let mut table = table(&mut fastrand::Rng::with_seed(0));
    let [stale, _] = [1, 2].map(|name| insert(&mut table, name, 1, Tick::NEVER));
    remove(&mut table, stale);
    let uses: [fn(&mut Values, Handle) -> bool; 3] = [
        |table, handle| table.get(handle).is_some(),
        |table, handle| table.update(handle, |_| ()).is_some(),
        |table, handle| table.remove(handle).is_some(),
    ];
    for succeeds in uses {
        assert!(!succeeds(&mut table, stale));
        assert_eq!(table.take_broken(), Some("a handle names a vacant slot"));
        assert_eq!((table.count(), table.take_broken()), (1, None));
    }
}
