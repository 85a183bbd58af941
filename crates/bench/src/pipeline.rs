//! `bench sched --mode pipeline`: a population of packets circulates between two cores.
//!
//! One core sends requests through clients, and sends each packet again when it comes back. The
//! other runs the arbiter's own thread, which spins.

use std::time::Duration;

use fairwire_arbiter::{Arbiter, Client, Dispatcher, Dispatchers, Options, Reply, Request};
use fairwire_arbiter::{Running, Settings, Sink, Wait};
use fairwire_metronome::clock;
use fairwire_sched::{ClassId, Kind, Nanos, Tree, Weight};
use serde_json::json;

use crate::meter::Meter;
use crate::sched::Args;
use crate::shares::Shares;
use crate::workload::{Arrivals, BURST, with_arrivals};
use crate::{Error, Report, cores};

/// Far longer than any packet takes to come back.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "With --mode pipeline")]
pub struct Layout {
    /// Give each flow a client of its own, in place of one client for all
    #[arg(long)]
    client_per_flow: bool,
    /// How many more clients join, send one packet and fall silent
    #[arg(long, default_value = "0", value_parser = clap::value_parser!(u32).range(..=100_000))]
    idle_clients: u32,
    /// Return packets to the client as grants, in place of a dispatcher's mailbox
    #[arg(long, conflicts_with = "client_per_flow")]
    grants: bool,
}

/// Starts an arbiter that spins on `cpu`.
pub fn spin_on<S: Sink + Send>(cpu: usize, tree: &Tree, sink: S) -> Result<Running<S>, Error> {
    let settings = Settings {
        wait: Wait::Busy,
        cpus: vec![cpu],
        ..Settings::default()
    };
    Ok(Arbiter::new(tree)?.spawn(sink, &settings)?)
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let tree = args.workload.flat(args.algorithm, args.flows)?;
    let population = args.workload.population(args.flows);
    let (mpps, core_rtt_ns) = cores::probed(|[_, second]| {
        let (sink, mut dispatchers) = Dispatchers::new(1, 2 * population as usize)?;
        let arbiter = spin_on(second, &tree, sink)?;
        let mut ends = Ends::join(args, &arbiter, dispatchers.remove(0), population)?;
        let _idle = ends.join_idle(&arbiter, args.pipeline.idle_clients)?;
        with_arrivals!(args.workload, 0..args.flows, arrivals => {
            cores::on_one(|| ends.circulate(args, population, arrivals))?
        })
    })?;
    let weighs = !matches!(args.algorithm, Kind::Fifo);
    let share_error = weighs.then(|| check_shares(&tree)).transpose()?;
    report.row(json!({
        "measured": "in memory",
        "mode": "pipeline",
        "algorithm": args.algorithm.name(),
        "workload": args.workload,
        "flows": args.flows,
        "clients": if args.pipeline.client_per_flow { args.flows } else { 1 },
        "idle_clients": args.pipeline.idle_clients,
        "dispatch": if args.pipeline.grants { "grants" } else { "dispatcher" },
        "packets": population,
        "share_error_percent": share_error.map(|error| error * 100.0),
        "core_rtt_ns": core_rtt_ns,
        "mpps": mpps,
        "ns_per_packet": 1e3 / mpps,
    }))
}

/// Keeps a few of the tree's flows backlogged through their own clients, on a link that is faster
/// than the arbiter. Returns the worst relative error of a share, and fails if it is too large.
fn check_shares(tree: &Tree) -> Result<f64, Error> {
    let mut arbiter = Arbiter::new(tree)?;
    let mut shares = Shares::new(tree);
    let join = |class| arbiter.clients().join(Options::class(class));
    let mut clients = shares.rivals().map(join).collect::<Result<Vec<_>, _>>()?;
    let (request, mut sent) = (Request::new(0, 1500)?, Vec::new());
    while !shares.has_enough() {
        for client in &mut clients {
            while client.send(request).is_ok() {}
        }
        arbiter.scan(Nanos(clock::now()), &mut sent);
        for packet in sent.drain(..) {
            let packet = packet.map_err(|_| "the scheduler dropped a packet")?;
            shares.count(packet.class, packet.len);
        }
    }
    shares.worst_error()
}

/// What the first core holds.
struct Ends {
    clients: Vec<Client>,
    dispatcher: Dispatcher,
    grants: bool,
}

impl Ends {
    fn join(
        args: &Args,
        arbiter: &Running<Dispatchers>,
        dispatcher: Dispatcher,
        population: u32,
    ) -> Result<Self, Error> {
        let (door, grants) = (arbiter.clients(), args.pipeline.grants);
        let clients = if args.pipeline.client_per_flow {
            // Ample room for a flow's part of the population.
            let capacity = (8 * population / args.flows).clamp(32, 2 * population) as usize;
            let join = |flow| door.join(Options::class(ClassId(flow)).capacity(capacity));
            (0..args.flows).map(join).collect::<Result<_, _>>()?
        } else {
            let options = Options::many_classes().capacity(2 * population as usize);
            vec![door.join(if grants { options.grants() } else { options })?]
        };
        Ok(Self {
            clients,
            dispatcher,
            grants,
        })
    }

    /// Each sends once, so that the arbiter knows it and has had to park it.
    fn join_idle(
        &mut self,
        arbiter: &Running<Dispatchers>,
        count: u32,
    ) -> Result<Vec<Client>, Error> {
        let join = |_| {
            let mut client = arbiter.clients().join(Options::weighted(Weight::ONE))?;
            client.send(Request::new(0, 64)?)?;
            self.dispatcher.wait(PATIENCE);
            match self.dispatcher.receive(1, |_| ()) {
                1 => Ok(client),
                _ => Err("a packet was lost".into()),
            }
        };
        (0..count).map(join).collect()
    }

    fn circulate(
        &mut self,
        args: &Args,
        population: u32,
        mut arrivals: impl Arrivals,
    ) -> Result<f64, Error> {
        let everyone = (0..population).map(|handle| (handle, ClassId(handle % args.flows)));
        self.send(&everyone.collect::<Vec<_>>(), &mut arrivals)?;
        let mut burst = [(0, ClassId(0)); BURST];
        let mut meter = Meter::start(args.seconds);
        let mut total = 0;
        while meter.running(total) {
            let count = self.receive(&mut burst)?;
            self.send(&burst[..count], &mut arrivals)?;
            total += count as u64;
        }

        let mut handles = Vec::new();
        while handles.len() < population as usize {
            let count = self.receive(&mut burst)?;
            handles.extend(burst[..count].iter().map(|&(handle, _)| handle));
        }
        handles.sort_unstable();
        if !handles.into_iter().eq(0..population) {
            return Err("packets were lost or doubled".into());
        }
        Ok(meter.mpps())
    }

    /// Waits for packets to come back, and returns how many are in `burst`.
    #[inline]
    fn receive(&mut self, burst: &mut [(u32, ClassId); BURST]) -> Result<usize, Error> {
        for _ in 0..2 {
            let (mut places, mut dropped) = (burst.iter_mut(), false);
            let keep = |reply: Reply| match (reply, places.next()) {
                (Ok(packet), Some(place)) => *place = (packet.handle, packet.class),
                _ => dropped = true,
            };
            let count = match self.grants {
                true => self.clients[0].receive(BURST, keep),
                false => self.dispatcher.receive(BURST, keep),
            };
            if dropped {
                return Err("the scheduler dropped a packet".into());
            } else if count > 0 {
                return Ok(count);
            }
            match self.grants {
                true => self.clients[0].wait(PATIENCE),
                false => self.dispatcher.wait(PATIENCE),
            };
        }
        Err("packets were lost".into())
    }

    #[inline]
    fn send(
        &mut self,
        burst: &[(u32, ClassId)],
        arrivals: &mut impl Arrivals,
    ) -> Result<(), Error> {
        let mut packets = burst.iter().map(|&(handle, last)| {
            let (class, len) = arrivals.next(last);
            (class, Request::for_class(handle, class, len))
        });
        if let [client] = &mut self.clients[..] {
            let requests = packets.by_ref().map_while(|(_, request)| request.ok());
            if client.send_batch(requests)?.accepted < burst.len() {
                return Err("the mailbox refused a packet".into());
            }
        }
        for (class, request) in packets {
            self.clients[class.index()].send(request?)?;
        }
        Ok(())
    }
}
