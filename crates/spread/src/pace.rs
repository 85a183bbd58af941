//! Turning a bound on time into a bound on packets, so that no clock is read for each of them.

use fairwire_metronome::clock::nanos;

use crate::{Options, Policy};

/// The most packets that are run between two looks at the clock or at a desk. It bounds the harm
/// when packets suddenly cost far more than those before them.
pub(crate) const STRIDE: usize = 32;

/// The turns that a light bundle may have in a row. It is soon empty or heavy, and cutting its train
/// of packets would mean fetching its state again.
const LIGHT_TURNS: usize = 4;

/// The weight of the newest sample in the estimate.
const GAIN: f32 = 0.25;

/// One worker's estimate of what a packet costs.
pub(crate) struct Pace {
    /// The length of a turn, in nanoseconds.
    pub turn: u64,
    nanos_a_packet: f32,
    fits: usize,
    longest_stride: usize,
}

impl Pace {
    /// Until it knows better, it takes one packet for a whole turn.
    pub fn new(options: &Options) -> Self {
        let turn = nanos(options.turn);
        Self {
            turn,
            longest_stride: match options.policy {
                // It promises no bound on a turn, and nobody waits for its desk.
                Policy::DirectHash => usize::MAX,
                _ => STRIDE,
            },
            nanos_a_packet: turn as f32,
            fits: 1,
        }
    }

    pub fn record(&mut self, packets: usize, nanos: u64) {
        let sample = nanos.max(1) as f32 / packets as f32;
        self.nanos_a_packet += GAIN * (sample - self.nanos_a_packet);
        self.fits = ((self.turn as f32 / self.nanos_a_packet) as usize).max(1);
    }

    /// How many packets fit in a turn.
    pub fn fits(&self) -> usize {
        self.fits
    }

    /// How many packets of a light bundle to run together.
    pub fn train(&self) -> usize {
        self.fits.saturating_mul(LIGHT_TURNS).min(STRIDE)
    }

    /// How many packets to run before looking up.
    pub fn stride(&self) -> usize {
        self.fits.min(self.longest_stride)
    }
}
