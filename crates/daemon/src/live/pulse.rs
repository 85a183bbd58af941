//! Beating for a port whose traffic the kernel carries whenever the daemon does not.

use std::sync::Arc;

use fairwire_config::Direction;
use fairwire_port::{Heartbeat, Port};

/// One leg's part in a port's [`Heartbeat`].
pub(super) struct Pulse {
    port: Arc<dyn Port>,
    queues: Vec<usize>,
    last: u64,
}

impl Pulse {
    /// Starts to beat for `queues`, if the port has a heartbeat.
    pub fn start(port: &Arc<dyn Port>, queues: &[usize], now: u64) -> Option<Self> {
        port.heartbeat()?.beat(queues, now);
        Some(Self {
            port: Arc::clone(port),
            queues: queues.to_vec(),
            last: now,
        })
    }

    /// When an idle leg must next be polled.
    pub fn due(&self) -> u64 {
        self.last + Heartbeat::INTERVAL
    }

    /// Whether the kernel has taken over. All that the leg holds has then been overtaken.
    #[inline]
    pub fn has_lapsed(&self, now: u64) -> bool {
        now >= self.last + Heartbeat::PATIENCE
    }

    /// Beats again after a lapse.
    pub fn resume(&mut self, direction: Direction, now: u64) {
        let pause = (now - self.last) as f64 / 1e9;
        self.beat(now);
        // The last of the port's legs to come back speaks for all.
        if !self.port.heartbeat().is_some_and(|it| it.is_alive(now)) {
            return;
        }
        tracing::warn!(
            "shaping {direction} has resumed after {pause:.1} s; \
             the kernel carried the traffic meanwhile, and the old backlog was dropped"
        );
    }

    /// Beats, unless it did so a moment ago: every CPU that takes frames reads the word it writes.
    #[inline]
    pub fn beat(&mut self, now: u64) {
        if now >= self.last + Heartbeat::INTERVAL / 2
            && let Some(heartbeat) = self.port.heartbeat()
        {
            heartbeat.beat(&self.queues, now);
            self.last = now;
        }
    }
}
