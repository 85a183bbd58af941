//! The bounded table of flows. What it evicts and when it expires do not depend on its hash key.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::flow::Flow;
use super::key::FlowKey;

/// How many flows are weighed against each other for one eviction.
const CANDIDATES: usize = 8;
/// A named flow that had a packet this recently is never evicted: a flood of new flows must not
/// take it out of its class.
const PROTECTED: u64 = 10_000_000_000;

pub struct Table<T> {
    /// Places in `flows`.
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    flows: Vec<Option<Flow<T>>>,
    vacant: Vec<u32>,
    capacity: usize,
    /// Where the search for a flow to evict goes on.
    hand: usize,
    pub ended: Vec<Flow<T>>,
}

impl<T> Table<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            index: HashTable::new(),
            hasher: foldhash::fast::RandomState::default(),
            flows: Vec::new(),
            vacant: Vec::new(),
            capacity: capacity.clamp(1, u32::MAX as usize),
            hand: 0,
            ended: Vec::new(),
        }
    }

    /// One more than the highest place ever used.
    pub fn places(&self) -> usize {
        self.flows.len()
    }

    pub fn is_full(&self) -> bool {
        self.index.len() == self.capacity
    }

    #[inline]
    pub fn get(&mut self, place: usize) -> Option<&mut Flow<T>> {
        self.flows.get_mut(place)?.as_mut()
    }

    #[inline]
    pub fn find(&self, key: &FlowKey) -> Option<(usize, &Flow<T>)> {
        let flow = |place: u32| self.flows[place as usize].as_ref();
        let is_it = |&place: &u32| flow(place).is_some_and(|flow| flow.key == *key);
        let &place = self.index.find(self.hasher.hash_one(key), is_it)?;
        Some((place as usize, flow(place)?))
    }

    /// Adds a flow that is not there to a table that is not full.
    pub fn insert(&mut self, flow: Flow<T>) -> usize {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.flows.push(None);
            self.flows.len() as u32 - 1
        });
        let hash = self.hasher.hash_one(flow.key);
        self.flows[place as usize] = Some(flow);
        let rehash = |&place: &u32| {
            let flow = self.flows[place as usize].as_ref();
            flow.map_or(0, |flow| self.hasher.hash_one(flow.key))
        };
        self.index.insert_unique(hash, place, rehash);
        place as usize
    }

    /// Ends the flow at `place` if its time is up at `now`.
    pub fn expire(&mut self, place: usize, now: u64) {
        if self.get(place).is_some_and(|flow| flow.deadline() <= now) {
            self.end(place);
        }
    }

    pub fn end(&mut self, place: usize) {
        let Some(flow) = self.flows[place].take() else {
            return;
        };
        let hash = self.hasher.hash_one(flow.key);
        if let Ok(entry) = self.index.find_entry(hash, |&at| at as usize == place) {
            entry.remove();
        }
        self.vacant.push(place as u32);
        self.ended.push(flow);
    }

    /// Those that have ended, and then the rest.
    pub fn into_flows(self) -> impl Iterator<Item = Flow<T>> {
        self.ended
            .into_iter()
            .chain(self.flows.into_iter().flatten())
    }

    /// Ends whichever of a few flows is nearest its deadline. False if all are protected.
    pub fn evict(&mut self, now: u64) -> bool {
        let places = (self.hand..self.hand + CANDIDATES).map(|place| place % self.flows.len());
        let candidates = places.filter_map(|place| {
            let flow = self.flows[place].as_ref()?;
            let protected = now.saturating_sub(flow.last_seen) < PROTECTED && flow.app().is_some();
            (!protected).then(|| (flow.deadline(), place))
        });
        let victim = candidates.min();
        self.hand = (self.hand + CANDIDATES) % self.flows.len();
        victim.map(|(_, place)| self.end(place)).is_some()
    }
}
