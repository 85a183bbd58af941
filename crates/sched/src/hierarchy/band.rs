//! Siblings that one algorithm orders: the express ones, those under their minimum, or those of
//! one priority.

use crate::algorithm::{Algorithm, Any, Turn};
use crate::queue::{Capacity, Fifo, Size};
use crate::{ClassId, Kind, Weight};

/// A member that is active while no other is.
#[derive(Clone, Copy)]
struct Solo {
    class: ClassId,
    flow: u32,
    head: u32,
}

/// With one member active there is nothing to decide and nobody to be fair to, so the algorithm
/// hears of it only when a second comes. Below a link that is not congested, that is most bands.
#[repr(C, align(64))] // A band with a bypass or a solo member is read from one cache line.
pub(super) struct Band {
    pub bypass: Fifo,
    /// What may enter the bypass before it is next empty, and what has.
    pub bypass_holds: Capacity,
    pub bypassed: Size,
    pub family: u32,
    solo: Option<Solo>,
    /// How many members the algorithm holds active, plus 1 if it must hear of every packet.
    held: u32,
    /// The class of each flow.
    members: Vec<ClassId>,
    pub algorithm: Any,
}

impl Band {
    pub fn new(kind: Kind, family: u32) -> Self {
        Self {
            bypass: Fifo::default(),
            bypass_holds: Capacity::new(0, 0),
            bypassed: Size::default(),
            family,
            solo: None,
            held: kind.counts_packets().into(),
            members: Vec::new(),
            algorithm: Any::new(kind),
        }
    }

    /// Adds a member, and returns its flow.
    pub fn add(&mut self, class: ClassId, weight: Weight) -> u32 {
        let flow = self.members.len() as u32;
        self.members.push(class);
        self.set_weight(flow, Some(weight));
        flow
    }

    pub fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        self.end_solo();
        self.algorithm.set_weight(flow, weight);
    }

    #[inline(never)]
    fn end_solo(&mut self) {
        if let Some(Solo { flow, head, .. }) = self.solo.take() {
            self.held += 1;
            self.algorithm.activate(flow, head);
        }
    }

    /// How many members the algorithm holds active.
    pub fn active(&self) -> u32 {
        self.held
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.held == 0 && self.solo.is_none()
    }

    /// Whether its bypass takes a packet.
    #[inline(always)]
    pub fn lets_by(&self, len: u32) -> bool {
        self.is_idle() && self.bypass_holds.holds(self.bypassed, len)
    }

    #[inline(always)]
    pub fn prefetch(&self, flow: u32) {
        if !self.is_idle() {
            self.algorithm.prefetch(flow);
        }
    }

    #[inline(always)]
    pub fn activate(&mut self, class: ClassId, flow: u32, head: u32) {
        if self.held == 0 {
            if self.solo.is_none() {
                self.solo = Some(Solo { class, flow, head });
                return;
            }
            self.end_solo();
        }
        self.held += 1;
        self.algorithm.activate(flow, head);
    }

    #[inline(always)]
    pub fn pick(&mut self) -> Option<(ClassId, Turn)> {
        if self.held == 0 {
            return self.solo.map(|solo| {
                (
                    solo.class,
                    Turn {
                        flow: solo.flow,
                        bytes: u32::MAX,
                    },
                )
            });
        }
        let turn = self.algorithm.pick()?;
        Some((self.members[turn.flow as usize], turn))
    }

    #[inline(always)]
    pub fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>) {
        if self.held == 0 {
            self.solo = self
                .solo
                .zip(next)
                .map(|(solo, head)| Solo { head, ..solo });
        } else {
            self.held -= u32::from(next.is_none());
            self.algorithm.served(flow, bytes, next);
        }
    }
}
