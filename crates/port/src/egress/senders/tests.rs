use std::collections::VecDeque;

use super::*;

/// Plays the BPF program.
struct Rig(Senders<Vec<AtomicU64>>);

impl Rig {
    fn new(pens: usize) -> Self {
        let words = (0..2 << SENDER_BITS).map(|_| AtomicU64::new(0)).collect();
        Self(Senders::new(words, 1 + pens))
    }

    fn queue(&self, socket: u32) -> usize {
        self.0.words[2 * index(socket)].load(Relaxed) as u32 as usize
    }

    fn divert(&self, socket: u32) -> usize {
        let queue = self.queue(socket);
        self.0.words[2 * index(socket) + 1].fetch_add((queue == 0).into(), Relaxed);
        queue
    }

    /// Sends, and reads, frames until the socket is held back or has sent `most`.
    fn flood(&mut self, socket: u32, most: usize, now: u64) -> VecDeque<u32> {
        let next = |_| {
            (self.0.room(self.queue(socket), now) > 0).then_some(())?;
            let queue = self.divert(socket);
            Some(self.0.enter(socket, queue, now))
        };
        (0..most).map_while(next).collect()
    }
}

#[test]
fn a_socket_is_held_to_the_pace_of_its_class_and_others_are_not() {
    let mut rig = Rig::new(2);
    let mut waiting = rig.flood(1, 1_000, 0);
    assert_eq!(waiting.len(), WIDEST.into());
    // Past the point where the numbers wrap.
    for _ in 0..70_000 {
        rig.0.leave(waiting.pop_front().unwrap());
        waiting.extend(rig.flood(1, 1_000, 0));
        assert_eq!(waiting.len(), WIDEST.into());
        let paced = rig.flood(2, 1, 0);
        rig.0.leave(paced[0]);
    }
    assert_eq!([rig.queue(1), rig.queue(2)], [1, 0]);
}

#[test]
fn the_window_settles_at_what_the_class_holds() {
    let mut rig = Rig::new(1);
    let mut waiting = rig.flood(1, 1_000, 0);
    let mut drops = 0;
    for round in 0..20_000 {
        if waiting.len() > 20 {
            waiting.pop_front();
            drops += usize::from(round >= 10_000);
        }
        rig.0.leave(waiting.pop_front().unwrap());
        waiting.extend(rig.flood(1, 1_000, 0));
        assert!(waiting.len() >= 19);
    }
    assert!((1..100).contains(&drops), "{drops}");
}

#[test]
fn a_pen_waits_for_the_frames_still_in_queue_zero() {
    let mut rig = Rig::new(1);
    rig.divert(1);
    let waiting = rig.flood(1, 1_000, 0);
    waiting.into_iter().for_each(|frame| rig.0.leave(frame));
    assert_eq!(rig.0.room(1, 0), 0);
    rig.0.enter(1, 0, 0);
    assert_eq!(rig.0.room(1, 0), usize::from(WIDEST) - 1);
}

#[test]
fn a_pen_opens_in_the_end_if_queue_zero_lost_frames() {
    let mut rig = Rig::new(1);
    rig.divert(1);
    let waiting = rig.flood(1, 1_000, 0);
    waiting.into_iter().for_each(|frame| rig.0.leave(frame));
    assert_eq!(rig.0.room(1, ORDER), 0);
    assert_eq!(rig.0.room(1, ORDER + 1), WIDEST.into());
}

#[test]
fn frames_that_vanish_stall_a_socket_only_for_a_while() {
    let mut rig = Rig::new(1);
    rig.flood(1, 1_000, 0);
    assert!(rig.flood(1, 1_000, STALL).is_empty());
    let probe = rig.flood(1, 1_000, STALL + 1);
    assert_eq!(probe.len(), 1);
    rig.0.leave(probe[0]);
    assert_eq!(rig.flood(1, 1_000, STALL + 1).len(), NARROWEST.into());
}

#[test]
fn a_socket_that_feeds_two_queues_is_not_held_back() {
    let mut rig = Rig::new(1);
    let waiting = rig.flood(1, 1_000, 0);
    rig.0.leave(waiting[1]);
    rig.0.leave(waiting[0]);
    assert_eq!(rig.flood(1, 1_000, 0).len(), 1_000);
}

#[test]
fn an_idle_pen_goes_to_the_next_socket() {
    let mut rig = Rig::new(1);
    rig.flood(1, 1_000, 0);
    rig.0.tidy(1, IDLE);
    assert_eq!(rig.flood(2, 1_000, IDLE).len(), 1_000);
    rig.0.tidy(1, IDLE + 1);
    assert_eq!(rig.flood(2, 1_000, IDLE + 1).len(), 1);
    assert_eq!([rig.queue(1), rig.queue(2)], [0, 1]);
}
