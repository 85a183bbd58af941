//! Lays a [`Tree`] out as families, bands and nodes, and changes it while it runs.

use super::band::Band;
use super::node::{Body, Detail, Family, Guarantee, Meter, Node, Seat};
use super::timers::Timers;
use super::{Hierarchy, ROOT, STAGE};

use crate::bounds::{self, allowances};

use crate::queue::{Fifo, FlowQueue, FlowTable, Overflow, Pool};
use crate::tree::{self, Queue};
use crate::{Class, ClassId, Kind, Tree, Weight};

/// The order in which a family's bands are served: express, minimums, then each priority.
const MINIMUMS: u8 = 1;

fn precedence(class: &Class) -> u8 {
    if class.express {
        0
    } else {
        MINIMUMS + 1 + class.priority
    }
}

/// What a set of siblings needs.
#[derive(Clone, Copy, Default)]
struct Plan {
    /// A bit for each precedence in use.
    bands: u16,
    largest_minimum: u64,
    family: u32,
}

impl Plan {
    fn position(self, precedence: u8) -> u32 {
        (self.bands & ((1 << precedence) - 1)).count_ones()
    }
}

impl<H> Hierarchy<H> {
    pub fn new(tree: &Tree) -> Self {
        let minimums = tree.minimums();
        let mut plans = vec![Plan::default(); tree.classes.len() + 1];
        // Classes that are added later join the link at the default priority.
        plans[0].bands = 1 << precedence(&Class::default());
        for (class, minimum) in tree.classes.iter().zip(&minimums) {
            let plan = &mut plans[tree::family(class.parent)];
            plan.bands |= 1 << precedence(class) | u16::from(minimum.granted > 0) << MINIMUMS;
            plan.largest_minimum = plan.largest_minimum.max(minimum.granted);
        }

        let guaranteed = minimums
            .iter()
            .filter(|minimum| minimum.granted > 0)
            .count();
        let mut hierarchy = Self {
            nodes: Vec::with_capacity(tree.classes.len()),
            details: Vec::with_capacity(tree.classes.len()),
            guarantees: Vec::new(),
            families: Vec::new(),
            bands: Vec::new(),
            timers: Timers::with_capacity(tree.classes.len() + guaranteed),
            fired: Vec::with_capacity(tree.classes.len() + guaranteed),
            pool: Pool::new(tree.limits),
            flows: FlowTable::new(tree.limits),
            arriving: Vec::with_capacity(STAGE),
            overflow: Overflow::default(),
            default_band: plans[0].position(precedence(&Class::default())),
            counts_packets: false,
            ignores_limits: false,
        };

        let algorithms = tree.algorithms();
        let parents = std::iter::once(None).chain((0..).map(|id| Some(ClassId(id))));
        for (parent, plan) in parents.zip(&mut plans).filter(|(_, plan)| plan.bands != 0) {
            let kind = parent.map_or(tree.algorithm, |id| algorithms[id.index()]);
            plan.family = hierarchy.add_family(parent, plan.bands, kind);
        }

        let (ceilings, allowances) = (tree.ceilings(), allowances(tree));
        for (id, class) in (0..).map(ClassId).zip(&tree.classes) {
            let (plan, below) = (
                plans[tree::family(class.parent)],
                plans[tree::family(Some(id))],
            );
            let meter =
                |rate| Meter::new(rate, bounds::allowance_time(allowances[id.index()], rate));
            let minimum = minimums[id.index()].granted;

            if minimum > 0 {
                let weight = Weight::scaled(minimum, plan.largest_minimum);
                let seat = hierarchy.add_seat(plan.family, plan.position(MINIMUMS), id, weight);
                let guarantee = Guarantee {
                    meter: meter(minimum),
                    seat,
                    waiting: false,
                };
                hierarchy.guarantees.resize(id.index() + 1, guarantee);
            }
            let seat = hierarchy.add_seat(
                plan.family,
                plan.position(precedence(class)),
                id,
                class.weight,
            );
            hierarchy.details.push(Detail::new(match class.queue {
                _ if below.bands != 0 => Body::Family(below.family),
                Queue::Fifo { limit } => Body::Fifo {
                    packets: Fifo::default(),
                    limit,
                },
                Queue::FlowCodel => Body::Flows(FlowQueue::new(ceilings[id.index()])),
            }));
            hierarchy.nodes.push(Node {
                max: class
                    .max
                    .map_or(Meter::NONE, |max| meter(max.bits_per_second())),
                vacant: below.bands == 0,
                has_minimum: minimum > 0,
                ..Node::new(seat, plan.family)
            });
        }
        hierarchy
    }

    fn add_family(&mut self, parent: Option<ClassId>, precedences: u16, kind: Kind) -> u32 {
        let bands = self.bands.len() as u32;
        for precedence in (0..u16::BITS as u8).filter(|bit| precedences & 1 << bit != 0) {
            let kind = if precedence == MINIMUMS {
                bounds::AMONG_MINIMUMS
            } else {
                kind
            };
            self.bands.push(Band::new(kind));
        }
        self.counts_packets |= kind.counts_packets();
        self.families.push(Family {
            parent,
            bands,
            busy: 0,

            ready: 0,
            backlogged: 0,
        });
        self.families.len() as u32 - 1
    }

    fn add_seat(&mut self, family: u32, position: u32, class: ClassId, weight: Weight) -> Seat {
        let index = self.families[family as usize].bands + position;
        let flow = self.bands[index as usize].add(class, weight);
        Seat {
            flow,
            band: index,
            taken: false,
        }
    }

    /// Adds a FIFO on the link after the last class, or in the place of one that was closed and
    /// [`is_plain`](Self::is_plain).
    pub fn open(&mut self, class: ClassId, weight: Weight) {
        let body = Body::Fifo {
            packets: Fifo::default(),
            limit: u32::MAX,
        };
        if let Some(node) = self.nodes.get_mut(class.index()) {
            node.vacant = true;
            self.details[class.index()] = Detail::new(body);
            self.weigh(class, Some(weight));
        } else {
            let seat = self.add_seat(ROOT, self.default_band, class, weight);
            self.nodes.push(Node::new(seat, ROOT));
            self.details.push(Detail::new(body));
        }
    }

    /// Whether the class has only a weight, directly on the link.
    pub fn is_plain(&self, class: ClassId) -> bool {
        let node = &self.nodes[class.index()];
        self.default_band == node.seat.band && !node.has_minimum && node.max.is_none()
    }

    pub fn has_children(&self, class: ClassId) -> bool {
        matches!(self.details[class.index()].body, Body::Family(_))
    }

    pub fn close(&mut self, class: ClassId) {
        self.details[class.index()].body = Body::Removed;
        self.nodes[class.index()].vacant = false;
        self.weigh(class, None);
    }

    pub fn weigh(&mut self, class: ClassId, weight: Option<Weight>) {
        let seat = self.nodes[class.index()].seat;
        self.bands[seat.band as usize].set_weight(seat.flow, weight);
    }
}
