//! Carries guarantees down the tree, one level at a time.

use std::collections::HashMap;

use super::allowance::{allowance_time, allowances};
use super::service::{Claim, Service};
use super::{AMONG_MINIMUMS, Bound};
use crate::hierarchy::EARLY;
use crate::packet::planned_len;
use crate::rivals::{Bands, Contests, MINIMUMS, PRECEDENCES};
use crate::tree::family;
use crate::{Class, ClassId, Kind, MAX_LEN, Minimum, Nanos, Rate, Tree};

fn bytes_per_second(bits_per_second: u64) -> f64 {
    bits_per_second as f64 / 8.0
}

/// What each family holds against its members, by the family's number.
struct Families {
    contests: Contests,
    /// The most that each band takes.
    claims: Bands<Claim>,
    algorithms: Vec<Kind>,
    bypasses: Vec<u32>,
    largest: f64,
}

impl Families {
    fn new(tree: &Tree, minimums: &[Minimum], largest: f64) -> Self {
        let mut families = Self {
            contests: tree.contests(),
            claims: Bands::default(),
            algorithms: tree.algorithms(),
            bypasses: tree.bypasses(),
            largest,
        };
        for (id, allowance) in tree.ids().zip(allowances(tree)) {
            families.add(tree, id, minimums[id.index()].granted, allowance);
        }
        families
    }

    fn add(&mut self, tree: &Tree, id: ClassId, minimum: u64, allowance: u64) {
        let class = &tree.classes[id.index()];
        let own = family(class.parent);
        let claim = |bits: u64, burst: u32| {
            let rate = bytes_per_second(bits);
            let saved = allowance_time(allowance, bits).0 + EARLY.0;
            let saved = (rate * saved as f64 / 1e9).max(burst.into());
            let burst = saved + self.largest + f64::from(self.bypasses[own]);
            Claim { rate, burst }
        };
        let mut borrowed = match (class.max, tree.express_cap) {
            (None, Some((rate, burst))) if class.express => Claim {
                rate: bytes_per_second(rate.bits_per_second()),
                burst: f64::from(burst) + self.largest,
            },
            (max, _) => claim(max.unwrap_or(Rate::MAX).bits_per_second(), class.max_burst),
        };
        let assured = (minimum > 0).then(|| claim(minimum, class.min_burst));
        let claims = &mut self.claims[own];
        if let Some(assured) = assured {
            self.contests[own][MINIMUMS].add(minimum);
            claims[MINIMUMS].add(assured);
            if !class.express && !class.delegates {
                borrowed.rate -= assured.rate;
            }
        }
        if class.delegates {
            let below = claims.iter_mut().zip(self.contests[family(Some(id))]);
            (below.filter(|(_, rivals)| rivals.count > 0)).for_each(|(it, _)| it.add(borrowed));
        } else {
            claims[class.precedence()].add(borrowed);
        }
    }

    /// What a member of one band gets, of the service that its family has.
    fn share(&self, family: usize, service: Service, precedence: usize, weight: u64) -> Service {
        let earlier = self.claims[family][..precedence].iter();
        let mut left = earlier.fold(service, |left, &claim| left.after(claim));
        left.debt += f64::from(self.bypasses[family]);
        let kind = match precedence {
            MINIMUMS => AMONG_MINIMUMS,
            _ => self.algorithms[family],
        };
        left.share(
            weight,
            self.contests[family][precedence],
            kind,
            self.largest,
        )
    }

    /// The same for each unit of weight, in every band of a family that DRR orders.
    fn unit_shares(&self, family: usize, service: Service) -> [Service; PRECEDENCES] {
        std::array::from_fn(|precedence| match self.contests[family][precedence] {
            rivals if rivals.count == 0 => Service::default(),
            rivals => (self.share(family, service, precedence, rivals.smallest))
                .times(1.0 / rivals.smallest as f64),
        })
    }
}

impl Tree {
    /// Each class's guarantee, if no packet is charged more than `largest_packet` bytes.
    pub fn bounds(&self, largest_packet: u32) -> Vec<Bound> {
        let largest = f64::from(planned_len(largest_packet.min(MAX_LEN)));
        let minimums = self.minimums();
        let families = Families::new(self, &minimums, largest);
        // A meter may still be paying for a packet.
        let meter = |bits| Service {
            rate: bytes_per_second(bits),
            debt: largest,
        };
        let link = Service {
            debt: 0.0,
            ..meter(self.rate.bits_per_second())
        };

        // Both by family. Below a class that delegates, all that a unit of weight can borrow.
        let mut services = vec![link];
        let mut loans = Bands::<Service>::default();
        for (id, class) in self.ids().zip(&self.classes) {
            let (own, weight) = (family(class.parent), class.weight.get());
            let mut service = match loans.get(own) {
                _ if class.delegates => Service::default(),
                Some(units) => units[class.precedence()].times(weight.into()),
                None => families.share(own, services[own], class.precedence(), weight.into()),
            };
            if let minimum @ 1.. = minimums[id.index()].granted {
                let first = families.share(own, services[own], MINIMUMS, minimum);
                let mut paying = meter(minimum);
                if class.delegates {
                    // Its children may have drawn on it ahead of time.
                    paying.debt += families.claims[family(Some(id))][MINIMUMS].burst;
                }
                service = service + first.within(paying);
            }
            let max = class.max.map(|max| meter(max.bits_per_second()));
            services.push(max.map_or(service, |max| service.within(max)));

            if class.delegates {
                let below = family(Some(id));
                let lent = loans.get(own).copied();
                let lent = lent.unwrap_or_else(|| families.unit_shares(own, services[own]));
                let mut units = families.unit_shares(below, services[below]);
                let caps = max.map(|max| families.unit_shares(below, max));
                for (precedence, unit) in units.iter_mut().enumerate() {
                    // A newcomer may wait for the end of a round at each level.
                    let Service { rate, debt } = lent[precedence];
                    *unit = *unit
                        + Service {
                            rate,
                            debt: 2.0 * debt,
                        };
                    *unit = caps.map_or(*unit, |caps| unit.within(caps[precedence]));
                }
                loans[below] = units;
            }
        }

        let mut bounds: Vec<_> = services[1..].iter().map(Service::bound).collect();
        self.bound_by_children(&mut bounds);
        bounds
    }

    /// With no minimum, a class that delegates is sure only of what its weakest child gets.
    fn bound_by_children(&self, bounds: &mut [Bound]) {
        let mut weakest: HashMap<ClassId, Bound> = HashMap::new();
        for (id, &Class { parent, .. }) in self.ids().zip(&self.classes).rev() {
            let bound = &mut bounds[id.index()];
            if let Some(child) = (bound.rate == 0).then(|| weakest.remove(&id)).flatten() {
                *bound = child;
            }
            if let Some(parent) = parent.filter(|it| self.classes[it.index()].delegates) {
                let known = weakest.entry(parent).or_insert(*bound);
                known.rate = known.rate.min(bound.rate);
                known.lag = known.lag.zip(bound.lag).map(|(a, b)| a.max(b));
            }
        }
    }
}

impl Service {
    fn bound(&self) -> Bound {
        let rate = (self.rate * 8.0).round() as u64;
        let lag = (rate > 0).then(|| Nanos((self.debt / self.rate * 1e9).round() as u64));
        Bound { rate, lag }
    }
}
