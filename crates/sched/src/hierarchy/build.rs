//! Lays a [`Tree`] out as families, bands and nodes, and changes it while it runs.

use super::Hierarchy;
use super::band::Band;
use super::meter::Meter;
use super::node::{Body, Detail, Family, Guarantee, Node, Seat, State, Terms};
use super::timers::Timers;
use crate::bounds::{self, allowance_time, allowances};
use crate::packet::STAGE;
use crate::queue::{Capacity, FlowQueue, FlowTable, Overflow, Pool};
use crate::rivals::{Contests, MINIMUMS, PRECEDENCES};
use crate::tree::{self, Minimum, Queue};
use crate::{Class, ClassId, Kind, Nanos, Tree, Weight};

/// What a set of siblings needs.
#[derive(Clone, Copy, Default)]
struct Plan {
    /// A bit for each precedence in use.
    precedences: u16,
    /// How many packets a bypass must fall short of 255 by, to stay below each FIFO's limit.
    shortfall: u8,
    largest_minimum: u64,
    /// Its index in `Hierarchy::families`, and that of its first band.
    family: u32,
    bands: u32,
}

impl Plan {
    /// One for each family's number.
    fn all(tree: &Tree, minimums: &[Minimum], contests: &Contests) -> Vec<Self> {
        let mut plans = vec![Self::default(); tree.classes.len() + 1];
        // Classes that are added later join the link at the default priority.
        plans[0].precedences = 1 << Class::default().precedence();
        for (class, minimum) in tree.classes.iter().zip(minimums) {
            let plan = &mut plans[tree::family(class.parent)];
            plan.precedences |=
                1 << class.precedence() | u16::from(minimum.granted > 0) << MINIMUMS;
            plan.largest_minimum = plan.largest_minimum.max(minimum.granted);
            if let Queue::Fifo { limit } = class.queue {
                plan.shortfall = plan.shortfall.max(256_u32.saturating_sub(limit) as u8);
            }
        }
        for (family, plan) in plans.iter_mut().enumerate() {
            for (precedence, rivals) in contests.get(family).into_iter().flatten().enumerate() {
                plan.precedences |= u16::from(rivals.count > 0) << precedence;
            }
        }
        plans
    }

    fn band(self, precedence: usize) -> u32 {
        self.bands + (self.precedences & ((1 << precedence) - 1)).count_ones()
    }
}

impl<H> Hierarchy<H> {
    pub fn new(tree: &Tree) -> Self {
        let (minimums, contests) = (tree.minimums(), tree.delegated_contests());
        let mut plans = Plan::all(tree, &minimums, &contests);
        let timers = tree.classes.len() + minimums.iter().filter(|it| it.granted > 0).count();
        let mut hierarchy = Self {
            nodes: Vec::with_capacity(tree.classes.len()),
            details: Vec::with_capacity(tree.classes.len()),
            terms: Vec::new(),
            lent: Vec::new(),
            assured: 0,
            families: Vec::new(),
            bands: Vec::new(),
            timers: Timers::with_capacity(timers),
            fired: Vec::with_capacity(timers),
            pool: Pool::new(tree.limits),
            flows: FlowTable::new(tree.limits),
            arriving: Vec::with_capacity(STAGE),
            is_clear: true,
            overflow: Overflow::default(),
            default_band: plans[0].band(Class::default().precedence()),
            counts_packets: false,
            ignores_limits: false,
        };

        let parents = std::iter::once(None).chain(tree.ids().map(Some));
        let orders = tree.algorithms().into_iter().zip(tree.bypasses());
        for ((parent, plan), (kind, bypass)) in parents.zip(&mut plans).zip(orders) {
            if plan.precedences != 0 {
                hierarchy.add_family(parent, plan, kind, bypass);
            }
        }

        let (ceilings, allowances) = (tree.ceilings(), allowances(tree));
        for (id, class) in tree.ids().zip(&tree.classes) {
            let [plan, below] = [class.parent, Some(id)].map(|it| plans[tree::family(it)]);
            let meter = |rate, burst: u32| {
                let burst = bounds::time(burst.into(), rate as f64);
                let allowance = allowance_time(allowances[id.index()], rate);
                Meter::new(rate, Nanos::max(allowance, burst), burst)
            };
            if let minimum @ 1.. = minimums[id.index()].granted {
                let weight = Weight::scaled(minimum, plan.largest_minimum);
                hierarchy.terms_of(id).guarantee = Some(Guarantee {
                    meter: meter(minimum, class.min_burst),
                    seat: hierarchy.add_seat(plan.band(MINIMUMS), id, weight),
                    waiting: false,
                });
            }
            if !contests.is_empty() {
                hierarchy.add_lent_seats((id, class), below.family, &contests, |it| plan.band(it));
            }
            let (body, state) = match class.queue {
                _ if below.precedences != 0 => (Body::Family(below.family), State::Blocked),
                Queue::Fifo { limit } => (Body::fifo(limit), State::Vacant),
                Queue::FlowCodel => {
                    let flows = FlowQueue::new(ceilings[id.index()]);
                    (Body::Flows(flows), State::Vacant)
                }
            };
            let seat = hierarchy.add_seat(plan.band(class.precedence()), id, class.weight);
            let max = class
                .max
                .map(|it| meter(it.bits_per_second(), class.max_burst));
            hierarchy.details.push(Detail::new(body));
            hierarchy.nodes.push(Node {
                max: max.unwrap_or(Meter::NONE),
                state,
                has_terms: hierarchy.terms.len() > id.index(),
                ..Node::new(seat)
            });
        }
        hierarchy
    }

    fn add_family(&mut self, parent: Option<ClassId>, plan: &mut Plan, kind: Kind, bypass: u32) {
        (plan.family, plan.bands) = (self.families.len() as u32, self.bands.len() as u32);
        for precedence in (0..PRECEDENCES).filter(|bit| plan.precedences & 1 << bit != 0) {
            let kind = match precedence {
                MINIMUMS => bounds::AMONG_MINIMUMS,
                _ => kind,
            };
            let mut band = Band::new(kind, plan.family);
            band.bypass_holds = Capacity::new((u8::MAX - plan.shortfall).into(), bypass.into());
            self.bands.push(band);
        }
        self.counts_packets |= kind.counts_packets();
        self.families.push(Family {
            parent,
            bands: plan.bands,
            busy: 0,
            ready: 0,
            backlogged: 0,
        });
    }

    pub(super) fn add_seat(&mut self, band: u32, class: ClassId, weight: Weight) -> Seat {
        Seat {
            flow: self.bands[band as usize].add(class, weight),
            band,
            taken: false,
        }
    }

    /// The terms of the class that is being added.
    pub(super) fn terms_of(&mut self, class: ClassId) -> &mut Terms {
        self.terms.resize(class.index() + 1, Terms::default());
        &mut self.terms[class.index()]
    }

    /// Adds a FIFO on the link after the last class, or in the place of one that was closed and
    /// [`is_plain`](Self::is_plain).
    pub fn open(&mut self, class: ClassId, weight: Weight) {
        let body = Body::fifo(u32::MAX);
        if let Some(node) = self.nodes.get_mut(class.index()) {
            node.state = State::Vacant;
            self.details[class.index()] = Detail::new(body);
            self.weigh(class, Some(weight));
        } else {
            let seat = self.add_seat(self.default_band, class, weight);
            self.nodes.push(Node::new(seat));
            self.details.push(Detail::new(body));
        }
    }

    /// Whether the class has only a weight, directly on the link.
    pub fn is_plain(&self, class: ClassId) -> bool {
        let node = &self.nodes[class.index()];
        self.default_band == node.seat.band && !node.has_terms && node.max.is_none()
    }

    pub fn has_children(&self, class: ClassId) -> bool {
        matches!(self.details[class.index()].body, Body::Family(_))
    }

    pub fn close(&mut self, class: ClassId) {
        self.details[class.index()].body = Body::Removed;
        self.nodes[class.index()].state = State::Blocked;
        self.weigh(class, None);
    }

    pub fn weigh(&mut self, class: ClassId, weight: Option<Weight>) {
        let seat = self.nodes[class.index()].seat;
        let seats = self
            .terms
            .get(class.index())
            .map_or(0..0, |it| it.lent.clone());
        let lent = seats.map(|index| &self.lent[index as usize]);
        for seat in lent
            .filter(|it| it.ring.is_none())
            .map(|it| it.seat)
            .chain([seat])
        {
            self.bands[seat.band as usize].set_weight(seat.flow, weight);
        }
    }
}
