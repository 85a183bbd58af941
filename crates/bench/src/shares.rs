//! Checks the shares that a few backlogged flows of a flat tree get.

use fairwire_sched::{ClassId, Tree};

use crate::Error;

/// How many flows compete while shares are checked, and for how many bytes a unit of weight.
const RIVALS: u32 = 64;
const BYTES_PER_WEIGHT: u64 = 2_000_000;
const SHARE_TOLERANCE: f64 = 0.005;

pub struct Shares {
    /// The rivals are every so many classes apart.
    spacing: u32,
    weights: Vec<u64>,
    total_weight: u64,
    bytes: Vec<u64>,
    total: u64,
}

impl Shares {
    pub fn new(tree: &Tree) -> Self {
        let rivals = tree.classes.len().min(RIVALS as usize);
        let spacing = tree.classes.len() / rivals;
        let classes = tree.classes.iter().step_by(spacing).take(rivals);
        let weights = Vec::from_iter(classes.map(|class| u64::from(class.weight.get())));
        Self {
            spacing: spacing as u32,
            total_weight: weights.iter().sum(),
            weights,
            bytes: vec![0; rivals],
            total: 0,
        }
    }

    /// Spreads any numbers evenly over the rivals.
    pub fn rival(&self, number: u32) -> ClassId {
        ClassId(number % self.weights.len() as u32 * self.spacing)
    }

    pub fn rivals(&self) -> impl Iterator<Item = ClassId> {
        (0..self.weights.len() as u32).map(|number| self.rival(number))
    }

    pub fn count(&mut self, class: ClassId, len: u32) {
        self.bytes[(class.0 / self.spacing) as usize] += u64::from(len);
        self.total += u64::from(len);
    }

    pub fn has_enough(&self) -> bool {
        self.total > BYTES_PER_WEIGHT * self.total_weight
    }

    /// The worst relative error of a rival's share. It fails if that is over 0.5%.
    pub fn worst_error(&self) -> Result<f64, Error> {
        let fair = self.total as f64 / self.total_weight as f64;
        let rivals = self.bytes.iter().zip(&self.weights);
        let errors = rivals.map(|(&bytes, &weight)| bytes as f64 / weight as f64 / fair - 1.0);
        let worst = errors.map(f64::abs).fold(0.0, f64::max);
        if worst > SHARE_TOLERANCE {
            return Err(format!("a flow's share was off by {:.2}%", worst * 100.0).into());
        }
        Ok(worst)
    }
}
