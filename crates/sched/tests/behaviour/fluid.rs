//! The ideal link, which serves every backlogged flow at once in proportion to its weight.

use std::collections::VecDeque;

use crate::link::Arrival;

/// When each of `arrivals` finishes, in nanoseconds.
pub fn finishes(link_bits: u64, weights: &[u32], arrivals: &[Arrival]) -> Vec<f64> {
    let mut queues = vec![VecDeque::<(usize, f64)>::new(); weights.len()];
    let mut finishes = vec![f64::NAN; arrivals.len()];
    let (mut now, mut next) = (0.0, 0);
    loop {
        let busy: Vec<usize> = (0..weights.len())
            .filter(|&flow| !queues[flow].is_empty())
            .collect();
        let total: f64 = busy.iter().map(|&flow| f64::from(weights[flow])).sum();
        let speed = |flow: usize| link_bits as f64 / 8e9 * f64::from(weights[flow]) / total;
        let first = busy
            .iter()
            .map(|&flow| (queues[flow][0].1 / speed(flow), flow))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let until_arrival = arrivals
            .get(next)
            .map_or(f64::INFINITY, |a| a.at as f64 - now);
        let step = first.map_or(until_arrival, |(time, _)| time.min(until_arrival));
        if step == f64::INFINITY {
            return finishes;
        }
        now += step;
        busy.iter()
            .for_each(|&flow| queues[flow][0].1 -= step * speed(flow));
        match first {
            Some((time, flow)) if time <= until_arrival => {
                finishes[queues[flow].pop_front().unwrap().0] = now
            }
            _ => {
                queues[arrivals[next].class.index()].push_back((next, arrivals[next].len.into()));
                next += 1;
            }
        }
    }
}
