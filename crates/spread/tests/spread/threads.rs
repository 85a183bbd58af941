//! Real threads. Nothing here depends on how fast they run.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use fairwire_spread::{Options, Policy, Settings, Spreader, Wait, Work};

use crate::rig::{Count, Packet, options};

fn counting(options: &Options, wait: Wait) -> Spreader<Count> {
    let settings = Settings {
        wait,
        ..Settings::default()
    };
    Spreader::start(options, &settings, |_| Count::default(), |_| HashMap::new()).unwrap()
}

#[test]
fn no_packet_is_lost_doubled_or_reordered() {
    let _turn = fairwire_testbed::take_turn();
    for policy in Policy::ALL {
        for wait in Wait::ALL {
            // So short a turn that even this light work is sorted and lent.
            let options = Options {
                turn: Duration::from_micros(2),
                bundles: 64,
                ..options(policy, 3)
            };
            let mut spreader = counting(&options, wait);
            let mut rng = fastrand::Rng::with_seed(7);
            let (mut sent, mut back) = ([0; 200], vec![Vec::new(); 200]);
            let mut output = |(packet, counted): (Packet, u32)| {
                let back = &mut back[packet.flow as usize];
                assert_eq!(counted as usize, back.len(), "{policy}, {wait}");
                back.push(packet.number);
            };
            for _ in 0..50_000 {
                let flow = if rng.bool() { 0 } else { rng.u32(0..200) };
                let number = sent[flow as usize];
                sent[flow as usize] += 1;
                let packet = Packet {
                    flow,
                    number,
                    sent: 0,
                };
                spreader.send(packet, &mut output);
                if rng.u8(..) < 8 {
                    spreader.flush();
                }
            }
            let finished = spreader.finish(&mut output);
            for (flow, mut numbers) in back.into_iter().enumerate() {
                if !policy.keeps_order() {
                    numbers.sort_unstable();
                }
                assert!(numbers.into_iter().eq(0..sent[flow]), "{policy}, {wait}");
                assert_eq!(finished.states[flow % 64][&(flow as u32)], sent[flow]);
            }
        }
    }
}

#[test]
fn a_blocked_worker_is_woken() {
    let _turn = fairwire_testbed::take_turn();
    for policy in Policy::ALL {
        let mut spreader = counting(&options(policy, 2), Wait::Block);
        for flow in 0..100 {
            thread::sleep(Duration::from_micros(u64::from(flow) * 3));
            let packet = Packet {
                flow,
                number: 0,
                sent: 0,
            };
            spreader.try_send(packet).unwrap();
            let mut back = Vec::new();
            spreader.settle(|(packet, _)| back.push(packet));
            assert_eq!(back, [packet]);
        }
    }
}

/// Calls each packet, which comes with its flow.
struct Call;

impl Work for Call {
    type Packet = (u32, Box<dyn FnOnce() + Send>);
    type State = ();
    type Output = ();

    fn flow(packet: &Self::Packet) -> u32 {
        packet.0
    }

    fn process(&mut self, (): &mut (), (_, call): Self::Packet) -> Option<()> {
        call();
        None
    }
}

fn calling(policy: Policy) -> Spreader<Call> {
    Spreader::start(&options(policy, 2), &Settings::default(), |_| Call, |_| ()).unwrap()
}

#[test]
fn a_stuck_worker_never_holds_up_the_sender_and_no_packet_leaks() {
    for policy in Policy::ALL {
        let mut spreader = calling(policy);
        let (free, stuck) = mpsc::channel();
        let (begin, begun) = mpsc::channel();
        let stick = move || {
            begin.send(()).unwrap();
            stuck.recv().unwrap();
        };
        spreader.send((0, Box::new(stick)), drop);
        spreader.flush();
        // Until then, packet-handoff may let later packets overtake it.
        begun.recv().unwrap();
        let token = Arc::new(());
        let accepted = (0..10_000).filter(|_| {
            let token = token.clone();
            let sent = spreader.try_send((0, Box::new(move || drop(token))));
            spreader.flush();
            sent.is_ok()
        });
        assert!((3071..4096).contains(&accepted.count()), "{policy}");
        free.send(()).unwrap();
        drop(spreader);
        assert_eq!(Arc::strong_count(&token), 1, "{policy}");
    }
}

#[test]
fn packet_handoff_runs_two_bundles_at_once() {
    let mut spreader = calling(Policy::PacketHandoff);
    let ((to_first, first), (to_second, second)) = (mpsc::channel(), mpsc::channel());
    for (flow, other, own) in [(0, to_second, first), (1, to_first, second)] {
        let meet = move || {
            other.send(()).unwrap();
            let met = own.recv_timeout(Duration::from_secs(60));
            met.expect("the other packet never began");
        };
        spreader.send((flow, Box::new(meet)), drop);
    }
    spreader.finish(drop);
}

#[test]
#[should_panic = "a bad packet"]
fn the_panic_of_a_worker_reaches_the_sender() {
    let mut spreader = calling(Policy::default());
    spreader.send((0, Box::new(|| panic!("a bad packet"))), drop);
    spreader.finish(drop);
}
