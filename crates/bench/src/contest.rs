//! Senders that compete for one link: through the arbiter, or through one lock around the same
//! scheduler, as senders do in front of a Linux qdisc.
//!
//! Each class has one sender, which sends a packet at a time. All are floods, but for an optional
//! light flow in class 0.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use fairwire_arbiter::{Client, Options, Request, Sink};
use fairwire_metronome::clock;
use fairwire_sched::{Cause, ClassId, Departure, Dropped, Nanos, Packet, Scheduler, Tree};

use crate::meter::WARM_UP;
use crate::pipeline::spin_on;
use crate::{Error, cores};

/// How many packets a flood offers before its thread turns to the next.
const TURN: usize = 256;
/// The paper's light flow sends 4,000 packets a second.
const LIGHT_GAP: u64 = 250_000;
/// A sender's room, behind the lock as in front of the arbiter.
const QUEUE: usize = Options::DEFAULT_CAPACITY;

/// How senders reach the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    /// Mailboxes, and an arbiter that spins on a CPU of its own
    Arbiter,
    /// One lock, with every CPU left to the senders
    Lock,
}

pub struct Contest<'a> {
    pub way: Way,
    pub tree: &'a Tree,
    pub len: u32,
    pub has_light_flow: bool,
    /// The bytes that one of the arbiter's decisions may cover, or 0.
    pub aggregate: u32,
    /// The most threads to spread the senders over. By default, one for each CPU that they have.
    pub threads: Option<usize>,
    pub duration: Duration,
}

pub struct Outcome {
    /// Packets that left in the measured time, by class.
    pub sent: Vec<u64>,
    pub mpps: f64,
    /// From each send of the light flow to its departure, in nanoseconds, in ascending order.
    pub delays: Vec<u64>,
    pub threads: usize,
    pub core_rtt_ns: [u64; 2],
}

/// Counts what leaves. Its clock is read once a batch.
struct Tally {
    window: Range<u64>,
    /// When counting really began and ended, and each class's total then.
    marks: Vec<(u64, Vec<u64>)>,
    sent: Vec<u64>,
    /// The class whose departures are timed, if there is one.
    timed: ClassId,
    departures: Vec<u64>,
    drained: u64,
}

impl Tally {
    fn note_time(&mut self, now: u64) {
        let edges = [self.window.start, self.window.end, u64::MAX];
        if now >= edges[self.marks.len()] {
            self.marks.push((now, self.sent.clone()));
        }
    }
}

impl Sink for Tally {
    #[inline]
    fn depart(&mut self, packet: Departure<u32>) {
        self.sent[packet.class.index()] += 1;
        if packet.class == self.timed {
            self.departures.push(clock::now());
        }
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        self.drained += u64::from(packet.cause == Cause::Drained);
    }

    fn flush(&mut self) {
        self.note_time(clock::now());
    }
}

trait Sender: Send {
    /// Whether the packet was taken.
    fn offer(&mut self, len: u32) -> bool;
}

impl Sender for Client {
    #[inline]
    fn offer(&mut self, len: u32) -> bool {
        Request::new(0, len).is_ok_and(|request| self.send(request).is_ok())
    }
}

struct Locked<'a>(&'a Mutex<(Scheduler<u32>, Tally)>, ClassId);

impl Sender for Locked<'_> {
    #[inline]
    fn offer(&mut self, len: u32) -> bool {
        let (scheduler, tally) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, mut dropped) = (Nanos(clock::now()), Vec::new());
        let has_room = (scheduler.backlog(self.1) as usize) < QUEUE;
        if has_room {
            scheduler.enqueue(now, [Packet::new(0, self.1, len)], &mut dropped);
        }
        scheduler.dequeue(now, usize::MAX, &mut dropped, |packet| tally.depart(packet));
        tally.note_time(now.0);
        has_room
    }
}

/// What the senders did.
#[derive(Default)]
struct Offered {
    packets: u64,
    light_sends: Vec<u64>,
    threads: usize,
}

impl Contest<'_> {
    pub fn run(&self) -> Result<Outcome, Error> {
        let ((offered, tally), core_rtt_ns) = cores::probed(|[_, second]| {
            let start = clock::now() + clock::nanos(WARM_UP);
            let classes = (0..self.tree.classes.len() as u32).map(ClassId);
            let tally = Tally {
                window: start..start + clock::nanos(self.duration),
                marks: Vec::new(),
                sent: vec![0; classes.len()],
                timed: ClassId(if self.has_light_flow { 0 } else { u32::MAX }),
                departures: Vec::new(),
                drained: 0,
            };
            // A little longer than the window, so that a departure closes it.
            let end = tally.window.end + 20_000_000;
            let mut cpus = cores::allowed()?;
            if self.way == Way::Arbiter {
                cpus.retain(|&cpu| cpu != second);
                let arbiter = spin_on(second, self.tree, tally)?;
                let clients = classes.map(|class| {
                    arbiter
                        .clients()
                        .join(Options::class(class).aggregate(self.aggregate))
                });
                let offered = self.compete(clients.collect::<Result<_, _>>()?, &cpus, end)?;
                return Ok((offered, arbiter.stop()));
            }
            let lock = Mutex::new((Scheduler::new(self.tree)?, tally));
            let senders = classes.map(|class| Locked(&lock, class));
            let offered = self.compete(senders.collect(), &cpus, end)?;
            let (scheduler, mut tally) = lock.into_inner().unwrap_or_else(PoisonError::into_inner);
            scheduler.drain(|packet| tally.discard(packet));
            Ok((offered, tally))
        })?;

        if offered.packets != tally.sent.iter().sum::<u64>() + tally.drained {
            return Err("packets were dropped, lost or doubled".into());
        }
        let [(start, before), (end, after)] = &tally.marks[..] else {
            return Err("too few packets left to measure: raise the rate or the time".into());
        };
        let sent: Vec<u64> = after.iter().zip(before).map(|(a, b)| a - b).collect();
        let trips = offered.light_sends.iter().zip(&tally.departures);
        let trips = trips.filter(|(sent, _)| tally.window.contains(sent));
        let mut delays: Vec<u64> = trips.map(|(sent, left)| left - sent).collect();
        delays.sort_unstable();
        Ok(Outcome {
            mpps: 1e3 * sent.iter().sum::<u64>() as f64 / (end - start) as f64,
            sent,
            delays,
            threads: offered.threads,
            core_rtt_ns,
        })
    }

    /// Deals the senders out to threads, and the threads out to `cpus`, and runs them until `end`.
    fn compete<S: Sender>(
        &self,
        senders: Vec<S>,
        cpus: &[usize],
        end: u64,
    ) -> Result<Offered, Error> {
        let threads = self.threads.unwrap_or(cpus.len()).min(senders.len());
        let mut hands = Vec::from_iter((0..threads).map(|_| Vec::new()));
        for (index, sender) in senders.into_iter().enumerate() {
            hands[index % threads].push(sender);
        }
        let shares_cpu = threads > cpus.len();
        thread::scope(|scope| {
            let mut running = Vec::new();
            for (index, hand) in hands.into_iter().enumerate() {
                running.push(thread::Builder::new().spawn_scoped(scope, move || {
                    let has_light_flow = self.has_light_flow && index == 0;
                    cores::pin(cpus[index % cpus.len()])
                        .map(|()| self.send(hand, has_light_flow, shares_cpu, end))
                })?);
            }
            let mut all = Offered::default();
            for offered in running.into_iter().map(cores::join) {
                let offered = offered?;
                all.packets += offered.packets;
                all.light_sends.extend(offered.light_sends);
            }
            Ok(Offered { threads, ..all })
        })
    }

    fn send(
        &self,
        mut floods: Vec<impl Sender>,
        has_light_flow: bool,
        shares_cpu: bool,
        end: u64,
    ) -> Offered {
        let mut light = has_light_flow.then(|| floods.remove(0));
        let (mut offered, mut light_due) = (Offered::default(), 0);
        while let now = clock::now()
            && now < end
        {
            if let Some(light) = light.as_mut().filter(|_| now >= light_due) {
                // Not in step with anything else that is periodic.
                light_due = now + LIGHT_GAP * 9 / 10 + fastrand::u64(..LIGHT_GAP / 5);
                let sent = clock::now();
                if light.offer(self.len) {
                    offered.packets += 1;
                    offered.light_sends.push(sent);
                }
            }
            let mut all_full = true;
            for flood in &mut floods {
                let taken = (0..TURN).take_while(|_| flood.offer(self.len)).count();
                offered.packets += taken as u64;
                all_full &= taken < TURN;
            }
            if shares_cpu && all_full {
                thread::yield_now();
            }
        }
        offered
    }
}
