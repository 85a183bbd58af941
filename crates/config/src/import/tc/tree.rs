//! Our classes, made of tc's qdiscs and classes.

use std::collections::{BTreeSet, HashMap};

use fairwire_sched::{Kind, Rate};

use super::arguments::Handle;
use super::borrowing::{self, Claim};
use super::device::{Device, Discipline, Qdisc, Service};
use crate::Names;
use crate::import::notes::Notes;
use crate::import::plan::{Class, Plan, Queue};
use crate::source::Problem;

const TOP_CLASS: &str =
    "a class at the top of HTB has nobody to borrow from, so its `rate` is its maximum";
const LINK_BURST: &str = "this rate becomes the link's, which no burst can pass: \
    give the interface's speed with --rate to keep the burst";

/// Classes in the order in which they are written, each after its parent.
pub(super) struct Tree {
    nodes: Vec<Node>,
    of_class: HashMap<usize, usize>,
    /// The node that holds each qdisc, and the one for what is in none of its classes.
    of_qdisc: HashMap<usize, (usize, Option<usize>)>,
}

struct Node {
    at: u32,
    class: Class,
    /// The sum of its children's capacities, if all have one.
    below: Option<u64>,
    has_children: bool,
    claim: Claim,
}

impl Tree {
    /// The node that holds the root qdisc.
    pub const ROOT: usize = 0;

    pub fn new(device: &Device, notes: &mut Notes) -> Result<Self, Problem> {
        let mut tree = Self {
            nodes: Vec::new(),
            of_class: HashMap::with_capacity(device.classes.len()),
            of_qdisc: HashMap::new(),
        };
        tree.push(
            device.root.map_or(0, |root| device.qdiscs[root].at),
            "root".into(),
            None,
        );
        tree.fill(device, device.root, Self::ROOT, notes)?;
        let claims: Vec<_> = tree.nodes.iter().map(|node| node.claim).collect();
        let mut classes: Vec<_> = tree.nodes.iter_mut().map(|node| &mut node.class).collect();
        borrowing::weigh(&mut classes, &claims);
        Ok(tree)
    }

    pub fn node_of(&self, class: usize) -> usize {
        self.of_class[&class]
    }

    pub fn add_rule(&mut self, node: usize, rule: String) {
        self.nodes[node].class.rules.push(rule);
    }

    /// The leaf for packets that are in none of a qdisc's classes.
    pub fn beside(&mut self, index: usize, qdisc: &Qdisc, notes: &mut Notes) -> usize {
        let (holder, known) = self.of_qdisc[&index];
        if let Some(node) = known {
            return node;
        }
        let node = self.push(qdisc.at, format!("{:x}:0", qdisc.major), Some(holder));
        let class = &mut self.nodes[node].class;
        class.queue = Some(Queue::Fifo(None));
        let (priority, note) = match (qdisc.discipline, holder) {
            (Discipline::Htb { .. }, Self::ROOT) => (
                0,
                "HTB leaves packets without a class unshaped, but here they share the link: \
                 give the interface's speed with --rate, if they need room beside the tree",
            ),
            (Discipline::Htb { .. }, _) => (
                0,
                "packets without a class in this HTB get what its minimums leave",
            ),
            _ => (
                7,
                "Linux drops packets without a class here: fairwire sends them last",
            ),
        };
        class.priority = Some(priority);
        notes.say(qdisc.at, note);
        self.of_qdisc.insert(index, (holder, Some(node)));
        node
    }

    fn push(&mut self, at: u32, name: String, parent: Option<usize>) -> usize {
        if let Some(parent) = parent {
            self.nodes[parent].has_children = true;
        }
        self.nodes.push(Node {
            at,
            class: Class {
                name,
                parent,
                ..Class::default()
            },
            below: None,
            has_children: false,
            claim: Claim::Nothing,
        });
        self.nodes.len() - 1
    }

    /// Puts a qdisc into the node that holds it.
    fn fill(
        &mut self,
        device: &Device,
        qdisc: Option<usize>,
        node: usize,
        notes: &mut Notes,
    ) -> Result<(), Problem> {
        let class = &mut self.nodes[node].class;
        let Some((index, qdisc)) = qdisc.map(|index| (index, &device.qdiscs[index])) else {
            class.queue.get_or_insert(Queue::Fifo(None));
            return Ok(());
        };
        match qdisc.discipline {
            Discipline::Leaf(queue) => class.queue = Some(queue),
            Discipline::Tbf { rate, burst, queue } => {
                class.queue = Some(queue);
                self.limit(node, (rate, burst), qdisc.at)?;
                let inner = qdisc
                    .tops
                    .first()
                    .and_then(|&class| device.classes[class].qdisc);
                self.fill(device, inner, node, notes)?;
            }
            discipline => {
                class.queue = None;
                class.order = match discipline {
                    Discipline::Drr => Some(Kind::Drr),
                    // Linux's qfq is QFQ+.
                    Discipline::Qfq => Some(Kind::QfqPlus),
                    _ => None,
                };
                self.of_qdisc.insert(index, (node, None));
                self.siblings(device, qdisc, &qdisc.tops, node, notes)?;
            }
        }
        Ok(())
    }

    fn limit(&mut self, node: usize, (rate, burst): (u64, u32), at: u32) -> Result<(), Problem> {
        if rate < Rate::MIN.bits_per_second() {
            return Err(Problem::new(
                at,
                "a limit below 1kbit can't be carried over",
            ));
        }
        let class = &mut self.nodes[node].class;
        let max = match class.max[0] {
            known @ 1.. if known < rate => known,
            known => {
                let other = (known == rate).then_some(class.bursts[1]);
                class.bursts[1] = other.map_or(burst, |other| other.min(burst));
                rate
            }
        };
        let min = Some(class.min[0].min(max)).filter(|&min| min >= Rate::MIN.bits_per_second());
        (class.min, class.max) = ([min.unwrap_or(0); 2], [max; 2]);
        Ok(())
    }

    /// Adds classes below `parent`.
    fn siblings(
        &mut self,
        device: &Device,
        qdisc: &Qdisc,
        classes: &BTreeSet<usize>,
        parent: usize,
        notes: &mut Notes,
    ) -> Result<(), Problem> {
        let mut below = Some(0_u64);
        for &index in classes {
            let node = self.class(device, qdisc, index, parent, notes)?;
            below = below
                .zip(self.capacity(node))
                .map(|(sum, own)| sum.saturating_add(own));
        }
        self.nodes[parent].below = below.filter(|&sum| sum > 0);
        Ok(())
    }

    /// Adds a class and all below it.
    fn class(
        &mut self,
        device: &Device,
        qdisc: &Qdisc,
        index: usize,
        parent: usize,
        notes: &mut Notes,
    ) -> Result<usize, Problem> {
        let class = &device.classes[index];
        let (major, minor) = (qdisc.major, class.minor);
        let node = self.push(class.at, Handle { major, minor }.to_string(), Some(parent));
        self.of_class.insert(index, node);
        let Service {
            rate,
            mut ceil,
            mut bursts,
            priority,
            quantum,
        } = class.service;
        let is_htb = matches!(qdisc.discipline, Discipline::Htb { .. });
        if is_htb {
            // With no lender, it sends only while both of its buckets allow.
            if class.parent.is_none() && ceil > rate {
                notes.say(class.at, TOP_CLASS);
                (ceil, bursts[1]) = (rate, bursts[0]);
            } else if class.parent.is_none() && ceil == rate {
                bursts[1] = bursts[1].min(bursts[0]);
            }
            let own = &mut self.nodes[node].class;
            (own.min, own.bursts[0]) = ([rate; 2], bursts[0]);
            self.limit(node, (ceil, bursts[1]), class.at)?;
        }
        let borrows = !is_htb || ceil > rate;
        self.nodes[node].claim = if class.children.is_empty() {
            self.fill(device, class.qdisc, node, notes)?;
            Claim::Leaf {
                priority,
                quantum,
                borrows,
            }
        } else {
            self.siblings(device, qdisc, &class.children, node, notes)?;
            Claim::Inner { borrows }
        };
        Ok(node)
    }

    /// The most that a node can send.
    fn capacity(&self, node: usize) -> Option<u64> {
        let node = &self.nodes[node];
        Some(node.class.max[0])
            .filter(|&max| max > 0)
            .or(node.below)
    }

    /// Gives `plan` its rate and classes. `default` takes what matches no rule.
    pub fn finish(
        mut self,
        mut plan: Plan,
        default: usize,
        rate: Option<Rate>,
        notes: &mut Notes,
    ) -> Result<Plan, Problem> {
        let rate = rate
            .map(Rate::bits_per_second)
            .or(self.capacity(Self::ROOT));
        let advice = "nothing in this qdisc gives the link's rate: give it with --rate";
        let rate = rate.ok_or_else(|| Problem::new(self.nodes[Self::ROOT].at, advice))?;
        let rate = rate.min(Rate::MAX.bits_per_second());
        plan.rate = [rate; 2];

        let class = &mut self.nodes[default].class;
        let name = std::mem::replace(&mut class.name, Names::DEFAULT.into());
        class.remark = Some(format!("{name} in the script"));

        // The link stands for the nodes that hold everything and limit nothing.
        let tops = self
            .nodes
            .iter()
            .filter(|node| node.class.parent == Some(Self::ROOT))
            .count();
        let is_link = |&(index, node): &(usize, &Node)| {
            let holds_all = index == Self::ROOT || index == 1 && tops == 1 && node.has_children;
            holds_all && !(1..rate).contains(&node.class.max[0])
        };
        let folded = self.nodes.iter().enumerate().take_while(is_link).count();
        for node in self.nodes.drain(..folded) {
            plan.order = node.class.order.or(plan.order);
            plan.queue = node.class.queue;
            if node.class.bursts[1] > 0 && node.class.max[0] == rate {
                notes.say(node.at, LINK_BURST);
            }
        }
        plan.classes = self.nodes.into_iter().map(|node| node.class).collect();
        for class in &mut plan.classes {
            class.parent = class.parent.and_then(|parent| parent.checked_sub(folded));
        }
        let queues = || plan.classes.iter().filter_map(|class| class.queue);
        let shared = queues()
            .next()
            .filter(|&first| queues().all(|queue| queue == first));
        plan.queue = shared
            .or(plan.queue)
            .filter(|&queue| queue != Queue::FlowCodel);
        for class in &mut plan.classes {
            class
                .queue
                .take_if(|queue| shared.is_some() || *queue == Queue::FlowCodel);
        }
        Ok(plan)
    }
}
