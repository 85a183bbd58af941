//! The rate that each class of a tree should get, worked out without packets or time.

use fairwire_sched::{Class, ClassId, Tree};

pub struct Model<'a> {
    pub tree: &'a Tree,
    /// Bits a second offered to each class without children.
    pub demands: &'a [f64],
}

impl Model<'_> {
    pub fn rates(&self) -> Vec<f64> {
        let mut rates = vec![0.0; self.tree.classes.len()];
        let link = self.tree.rate.bits_per_second() as f64;
        self.pour(None, link, link, &mut rates);
        rates
    }

    fn children(&self, parent: Option<ClassId>) -> Vec<usize> {
        (0..self.tree.classes.len())
            .filter(|&c| self.tree.classes[c].parent == parent)
            .collect()
    }

    fn sum_below(&self, class: usize, of: impl Fn(usize) -> f64) -> f64 {
        self.children(Some(ClassId(class as u32)))
            .into_iter()
            .map(of)
            .sum()
    }

    fn capped(&self, class: usize, bits: f64) -> f64 {
        self.tree.classes[class]
            .max
            .map_or(bits, |max| bits.min(max.bits_per_second() as f64))
    }

    fn demand(&self, class: usize) -> f64 {
        self.capped(
            class,
            self.demands[class] + self.sum_below(class, |child| self.demand(child)),
        )
    }

    fn minimum(&self, class: usize) -> f64 {
        let own = self.tree.classes[class]
            .min
            .map_or(0.0, |min| min.bits_per_second() as f64);
        self.capped(
            class,
            own.max(self.sum_below(class, |child| self.minimum(child))),
        )
    }

    /// Shares `supply` among the children of a class whose own minimum is `assured`.
    fn pour(&self, parent: Option<ClassId>, mut supply: f64, assured: f64, rates: &mut [f64]) {
        let children = self.children(parent);
        let shrink = (assured / children.iter().map(|&c| self.minimum(c)).sum::<f64>()).min(1.0);
        for &child in &children {
            rates[child] = (self.minimum(child) * shrink).min(self.demand(child));
            supply -= rates[child];
        }
        for priority in 0..=Class::LAST_PRIORITY {
            let weight = |child: usize| f64::from(self.tree.classes[child].weight.get());
            let mut band = children.clone();
            band.retain(|&child| self.tree.classes[child].priority == priority);
            // Those that want the least for their weight fill up first.
            let thirst = |child: usize| (self.demand(child) - rates[child]) / weight(child);
            band.sort_by(|&a, &b| thirst(a).total_cmp(&thirst(b)));
            let mut weights: f64 = band.iter().map(|&child| weight(child)).sum();
            for child in band {
                let lent =
                    (supply * weight(child) / weights).min(self.demand(child) - rates[child]);
                rates[child] += lent;
                supply -= lent;
                weights -= weight(child);
            }
        }
        for child in children {
            self.pour(
                Some(ClassId(child as u32)),
                rates[child],
                self.minimum(child) * shrink,
                rates,
            );
        }
    }
}
