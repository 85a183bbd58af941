//! Carries guarantees down the tree, one level at a time.

use std::collections::HashMap;

use super::allowance::{allowance_time, allowances};
use super::equations::{drr_bytes, qfq_bytes, qfq_plus_bytes, wf2q_plus_bytes};
use super::{AMONG_MINIMUMS, Bound};
use crate::hierarchy::EARLY;
use crate::packet::planned_len;
use crate::tree::family;
use crate::{Class, Kind, MAX_LEN, Nanos, Rate, Tree};

/// At least `rate` × t − `debt` bytes in any t seconds of backlog.
#[derive(Clone, Copy, Default)]
struct Service {
    rate: f64,
    debt: f64,
}

/// At most `rate` × t + `burst` bytes in any t seconds.
#[derive(Clone, Copy, Default)]
struct Claim {
    rate: f64,
    burst: f64,
}

impl Claim {
    fn add(&mut self, other: Self) {
        self.rate += other.rate;
        self.burst += other.burst;
    }
}

impl Service {
    /// What is left for those who go after `claim`.
    fn after(self, claim: Claim) -> Self {
        if self.rate <= claim.rate {
            return Self::default();
        }
        Self {
            rate: self.rate - claim.rate,
            debt: self.debt + claim.burst,
        }
    }

    /// The same, through a meter that may still be paying for a packet of `largest` bytes.
    fn metered(self, rate: f64, largest: f64) -> Self {
        if self.rate == 0.0 {
            return self;
        }
        let slower = self.rate.min(rate);
        Self {
            rate: slower,
            debt: (self.debt / self.rate + largest / rate) * slower,
        }
    }
}

/// The siblings that one algorithm orders.
#[derive(Clone, Copy, Default)]
struct Band {
    flows: usize,
    weights: f64,
    smallest: f64,
    claim: Claim,
}

impl Band {
    fn add(&mut self, weight: f64, claim: Claim) {
        self.smallest = if self.flows == 0 {
            weight
        } else {
            self.smallest.min(weight)
        };
        self.flows += 1;
        self.weights += weight;
        self.claim.add(claim);
    }

    /// One member's part of the band's `service`.
    fn share(&self, service: Service, kind: Kind, weight: f64, largest: f64) -> Service {
        let share = weight / self.weights;
        let lag = match kind {
            Kind::Qfq => qfq_bytes(share, largest, largest),
            Kind::QfqPlus => qfq_plus_bytes(share, self.flows, largest),
            Kind::Drr => drr_bytes(share, self.smallest / self.weights, self.flows, largest),
            // The packet on the wire when this flow wakes, and a wrong guess at a length.
            Kind::Wf2qPlus => wf2q_plus_bytes(share, largest, largest) + 2.0 * largest,
            Kind::Fifo | Kind::Custom(_) if self.flows == 1 => largest,
            Kind::Fifo | Kind::Custom(_) => return Service::default(),
        };
        Service {
            rate: service.rate * share,
            debt: (service.debt + lag) * share,
        }
    }
}

/// A family's bands, in the order in which they are served.
type Bands = [Band; 2 + Class::LAST_PRIORITY as usize + 1];

const MINIMUMS: usize = 1;

fn precedence(class: &Class) -> usize {
    if class.express {
        0
    } else {
        MINIMUMS + 1 + usize::from(class.priority)
    }
}

fn bytes_per_second(bits_per_second: u64) -> f64 {
    bits_per_second as f64 / 8.0
}

impl Tree {
    /// Each class's guarantee, if no packet is charged more than `largest_packet` bytes.
    pub fn bounds(&self, largest_packet: u32) -> Vec<Bound> {
        let largest = f64::from(planned_len(largest_packet.min(MAX_LEN)));
        let (minimums, allowances, algorithms) =
            (self.minimums(), allowances(self), self.algorithms());

        let mut families: HashMap<usize, Bands> = HashMap::new();
        for (index, class) in self.classes.iter().enumerate() {
            let claim = |bits: u64| {
                let rate = bytes_per_second(bits);
                let saved = allowance_time(allowances[index], bits).0 + EARLY.0;
                Claim {
                    rate,
                    burst: rate * saved as f64 / 1e9 + largest,
                }
            };
            let bands = families.entry(family(class.parent)).or_default();
            let minimum = minimums[index].granted;
            let mut borrowed = claim(class.max.unwrap_or(Rate::MAX).bits_per_second());
            let cap = self.express_cap.filter(|_| class.express);
            if let (Some((rate, burst)), None) = (cap, class.max) {
                borrowed = Claim {
                    rate: bytes_per_second(rate.bits_per_second()),
                    burst: f64::from(burst) + largest,
                };
            }
            if minimum > 0 {
                bands[MINIMUMS].add(minimum as f64, claim(minimum));
                if !class.express {
                    borrowed.rate -= bytes_per_second(minimum);
                }
            }
            bands[precedence(class)].add(class.weight.get().into(), borrowed);
        }

        let link = Service {
            rate: bytes_per_second(self.rate.bits_per_second()),
            debt: 0.0,
        };
        let mut services: Vec<Service> = Vec::with_capacity(self.classes.len());
        for (index, class) in self.classes.iter().enumerate() {
            let above = class
                .parent
                .map(|id| (services[id.index()], algorithms[id.index()]));
            let (parent, kind) = above.unwrap_or((link, self.algorithm));
            let bands = &families[&family(class.parent)];
            let share = |band: usize, kind, weight| {
                let left = bands[..band]
                    .iter()
                    .fold(parent, |left, band| left.after(band.claim));
                bands[band].share(left, kind, weight, largest)
            };

            let mut service = share(precedence(class), kind, class.weight.get().into());
            let minimum = minimums[index].granted;
            if minimum > 0 {
                let first = share(MINIMUMS, AMONG_MINIMUMS, minimum as f64);
                let first = first.metered(bytes_per_second(minimum), largest);
                service = Service {
                    rate: service.rate + first.rate,
                    debt: service.debt + first.debt,
                };
            }
            if let Some(max) = class.max {
                service = service.metered(bytes_per_second(max.bits_per_second()), largest);
            }
            services.push(service);
        }

        let bound = |service: Service| {
            let rate = (service.rate * 8.0).round() as u64;
            Bound {
                rate,
                lag: (rate > 0).then(|| Nanos((service.debt / service.rate * 1e9).round() as u64)),
            }
        };
        services.into_iter().map(bound).collect()
    }
}
