//! One direction's tree, classifier and accounting.

use fairwire_packet::Classifier;
use fairwire_sched::{Class, ClassId, Limits, Overhead, Queue, Rate, Tree};

use crate::Direction;
use crate::class::{Classes, Discipline, Inherited};
use crate::layout::Layout;
use crate::link::Wire;
use crate::source::Problem;

/// The most packets that one direction queues.
pub(crate) const MAX_PACKETS: u32 = 1 << 20;

/// How the traffic of one direction is shaped.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The classes, depth first: each is followed by all that lie below it.
    pub tree: Tree,
    /// Gives a packet's leaf, as the number in its [`ClassId`].
    pub classifier: Classifier,
    /// What a frame is charged.
    pub overhead: Overhead,
    /// The class that goes first.
    pub control: Control,
}

impl Policy {
    /// Whether any class needs its packets' flows hashed.
    pub fn has_flow_queues(&self) -> bool {
        (self.tree.classes.iter()).any(|class| class.queue == Queue::FlowCodel)
    }

    /// For each class, whether it is one of the [`leaves`](Self::leaves).
    pub fn are_leaves(&self) -> Vec<bool> {
        let mut are_leaves = vec![false; self.tree.classes.len()];
        (self.leaves()).for_each(|leaf| are_leaves[leaf.index()] = true);
        are_leaves
    }

    /// The classes that hold packets.
    pub fn leaves(&self) -> impl Iterator<Item = ClassId> + Clone {
        let classes = &self.tree.classes;
        let is_parent = |id: ClassId| {
            classes
                .get(id.index() + 1)
                .is_some_and(|next| next.parent == Some(id))
        };
        (0..classes.len() as u32)
            .map(ClassId)
            .filter(move |&id| !is_parent(id))
    }
}

/// The class of the link's control traffic, and the cap past which that is classified as usual.
#[derive(Clone, Copy, Debug)]
pub struct Control {
    /// The express leaf.
    pub class: ClassId,
    /// The cap's rate.
    pub rate: Rate,
    /// The cap's burst, in charged bytes.
    pub burst: u32,
}

impl Control {
    /// A hundredth of the link, within 64 kbit/s and 100 Mbit/s, but never over a twentieth.
    fn new(class: ClassId, link: Rate) -> Self {
        const TWO_FULL_FRAMES: u64 = 3200;
        let link_bits = link.bits_per_second();
        let bits = (link_bits / 100)
            .clamp(64_000, 100_000_000)
            .min(link_bits / 20);
        let rate = Rate::from_bits_per_second(bits).unwrap_or(Rate::MIN);
        Self {
            class,
            rate,
            burst: (bits / 8 / 20).max(TWO_FULL_FRAMES) as u32,
        }
    }
}

pub(crate) fn both(
    trees: [Tree; 2],
    classifiers: [Classifier; 2],
    overhead: Overhead,
    control: ClassId,
) -> [Policy; 2] {
    let policy = |tree: Tree, classifier| Policy {
        control: Control::new(control, tree.rate),
        tree,
        classifier,
        overhead,
    };
    let ([down, up], [downward, upward]) = (trees, classifiers);
    [policy(down, downward), policy(up, upward)]
}

pub(crate) fn trees(wire: &Wire, classes: &Classes, layout: &Layout) -> Result<[Tree; 2], Problem> {
    let tree = |direction| tree(wire, classes, layout, direction);
    Ok([tree(Direction::Down)?, tree(Direction::Up)?])
}

fn tree(
    wire: &Wire,
    classes: &Classes,
    layout: &Layout,
    direction: Direction,
) -> Result<Tree, Problem> {
    let rate = wire.rates[direction as usize];
    let mut tree = Tree::new(rate);
    tree.algorithm = wire.inherited.algorithm().unwrap_or_default();
    tree.limits = pool(rate);
    tree.catch_up.0 += wire.latency.as_nanos() as u64;
    let cap = Control::new(layout.control, rate);
    tree.express_cap = Some((cap.rate, cap.burst));
    tree.classes.reserve_exact(layout.nodes.len());
    let top = Ancestry {
        class: None,
        inherited: wire.inherited,
        ceiling: rate.bits_per_second(),
    };
    top.check_limit(wire.inherited)?;
    let mut path = Vec::new();
    for node in &layout.nodes {
        while path
            .pop_if(|above: &mut Ancestry| above.class != node.parent)
            .is_some()
        {}
        let mut here = *path.last().unwrap_or(&top);
        let mut class = Class {
            parent: node.parent,
            ..Class::default()
        };
        if let Some(declared) = node.declared {
            let declared = &classes.list[declared as usize];
            class.weight = declared.weight.unwrap_or_default();
            class.delegates = declared.weight.is_none();
            (class.min_burst, class.max_burst) = (declared.min_burst, declared.max_burst);
            class.priority = declared.priority;
            class.min = declared.min[direction as usize];
            class.max = declared.max[direction as usize];
            class.algorithm = declared.inherited.algorithm();
            here.inherited = declared.inherited.under(here.inherited);
            here.ceiling = class
                .max
                .map_or(here.ceiling, |max| max.bits_per_second().min(here.ceiling));
            here.check_limit(declared.inherited)?;
        }
        class.queue = here.queue();
        here.class = Some(tree.add(class));
        path.push(here);
    }
    let control = &mut tree.classes[layout.control.index()];
    control.express = true;
    control.queue = Queue::default();
    tree.validate()
        .map_err(|error| Problem::of_file(error.to_string()))?;
    Ok(tree)
}

/// A quarter of a second of the link, within bounds: room for CoDel to work, not a standing queue.
fn pool(rate: Rate) -> Limits {
    let bytes = (rate.bits_per_second() / 8 / 4).clamp(32 << 20, 1 << 30);
    Limits {
        packets: (bytes / 1024).min(MAX_PACKETS.into()) as u32,
        bytes,
    }
}

/// What holds at a class, given all above it.
#[derive(Clone, Copy)]
struct Ancestry {
    class: Option<ClassId>,
    inherited: Inherited,
    /// The tightest maximum, in bits a second.
    ceiling: u64,
}

impl Ancestry {
    /// A FIFO holds Linux's customary 1,000 packets, or 50 ms of full frames if that is more.
    fn queue(&self) -> Queue {
        let usual = (self.ceiling / 8 / 1500 / 20).clamp(1000, MAX_PACKETS.into()) as u32;
        match self.inherited.queue {
            Some(Discipline::Fifo) => Queue::Fifo {
                limit: self
                    .inherited
                    .limit
                    .map_or(usual, |(packets, _)| packets.get()),
            },
            Some(Discipline::FlowCodel) | None => Queue::FlowCodel,
        }
    }

    fn check_limit(&self, own: Inherited) -> Result<(), Problem> {
        match own.limit {
            Some((_, at)) if self.inherited.queue != Some(Discipline::Fifo) => Err(Problem::new(
                at,
                "`limit` is the length of a FIFO: it needs `queue = \"fifo\"`",
            )),
            _ => Ok(()),
        }
    }
}
