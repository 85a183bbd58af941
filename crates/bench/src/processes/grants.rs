//! Requests circulate between a client and the arbiter: each grant is asked for again.

use std::path::Path;

use fairwire_arbiter::{Client, Reply, Request};
use fairwire_client::{Grants, Options};
use fairwire_config::{Config, Direction};
use fairwire_daemon::clients::{Gate, Rules, Server};

use super::{Args, CLASS, LEN, PATIENCE, POPULATION, in_process};
use crate::meter::Meter;
use crate::pipeline::spin_on;
use crate::workload::BURST;
use crate::{Error, cores};

/// What the two kinds of client have in common.
trait Asker {
    /// The length to ask for. Both kinds are charged alike, so that the scheduler does the same work.
    const LEN: u32;

    fn ask(&mut self, request: Request) -> bool;
    fn ask_all(&mut self, requests: impl Iterator<Item = Request>) -> usize;
    fn take(&mut self, reply: impl FnMut(Reply)) -> usize;
    fn pause(&mut self);
}

impl Asker for Client {
    /// With Ethernet's overhead.
    const LEN: u32 = LEN as u32 + 24;

    #[inline(always)]
    fn ask(&mut self, request: Request) -> bool {
        self.send(request).is_ok()
    }

    #[inline(always)]
    fn ask_all(&mut self, requests: impl Iterator<Item = Request>) -> usize {
        self.send_batch(requests).map_or(0, |sent| sent.accepted)
    }

    #[inline(always)]
    fn take(&mut self, reply: impl FnMut(Reply)) -> usize {
        self.receive(BURST, reply)
    }

    fn pause(&mut self) {
        self.wait(PATIENCE);
    }
}

impl Asker for Grants {
    const LEN: u32 = LEN as u32;

    #[inline(always)]
    fn ask(&mut self, request: Request) -> bool {
        self.send(request).is_ok()
    }

    #[inline(always)]
    fn ask_all(&mut self, requests: impl Iterator<Item = Request>) -> usize {
        self.send_batch(requests).map_or(0, |sent| sent.accepted)
    }

    #[inline(always)]
    fn take(&mut self, reply: impl FnMut(Reply)) -> usize {
        self.receive(BURST, reply).unwrap_or(0)
    }

    fn pause(&mut self) {
        let _ = self.wait(PATIENCE);
    }
}

pub fn measure(args: &Args, config: &Config, socket: &Path, cpu: usize) -> Result<f64, Error> {
    let arbiter = spin_on(cpu, &config.policy(Direction::Up).tree, ())?;
    let gate = Gate {
        clients: arbiter.clients(),
        wake: Box::new(|| ()),
        refuses: None,
    };
    let rules = Rules::of(config)?.ok_or("the configuration has no clients")?;
    let _server = Server::start(rules, [None, Some(gate)])?;
    // Each sends once, so that the arbiter knows it and has had to park it.
    let connect = |_| {
        let mut client = Grants::connect(&Options::new(CLASS).socket(socket))?;
        send(&mut client, &[0], 1)?;
        receive(&mut client, &mut [0; BURST])?;
        Ok(client)
    };
    let _idle = (0..args.idle_clients)
        .map(connect)
        .collect::<Result<Vec<_>, Error>>()?;
    if !args.thread {
        return in_process(args, socket);
    }
    let class = config.names.find(CLASS).ok_or("the class is missing")?;
    let options = fairwire_arbiter::Options::class(class).grants();
    let mut client = arbiter.clients().join(options.capacity(2 * POPULATION))?;
    cores::on_one(|| circulate(&mut client, args))?
}

pub fn client(args: &Args, socket: &Path) -> Result<f64, Error> {
    let options = Options::new(CLASS).socket(socket).capacity(2 * POPULATION);
    circulate(&mut Grants::connect(&options)?, args)
}

/// Keeps 2,048 requests of 60 bytes on their way through a mailbox for 4,096. It takes up to 256
/// grants at a time, and asks for them again in batches. The first 200 ms don't count.
fn circulate(client: &mut impl Asker, args: &Args) -> Result<f64, Error> {
    let batch = args.batch as usize;
    send(client, &Vec::from_iter(0..POPULATION as u32), batch)?;
    let mut burst = [0; BURST];
    let (mut meter, mut total) = (Meter::start(args.seconds), 0);
    while meter.running(total) {
        let count = receive(client, &mut burst)?;
        send(client, &burst[..count], batch)?;
        total += count as u64;
    }

    let mut handles: Vec<u32> = Vec::new();
    while handles.len() < POPULATION {
        let count = receive(client, &mut burst)?;
        handles.extend(&burst[..count]);
    }
    handles.sort_unstable();
    match handles.into_iter().eq(0..POPULATION as u32) {
        true => Ok(meter.mpps()),
        false => Err("packets were lost or doubled".into()),
    }
}

#[inline]
fn send<A: Asker>(client: &mut A, handles: &[u32], batch: usize) -> Result<(), Error> {
    let request = |&handle: &u32| Request::new(handle, A::LEN).ok();
    let is_sent = match batch {
        1 => handles
            .iter()
            .all(|handle| request(handle).is_some_and(|one| client.ask(one))),
        _ => (handles.chunks(batch))
            .all(|some| client.ask_all(some.iter().map_while(request)) == some.len()),
    };
    is_sent
        .then_some(())
        .ok_or_else(|| "the mailbox refused a packet".into())
}

#[inline]
fn receive(client: &mut impl Asker, burst: &mut [u32; BURST]) -> Result<usize, Error> {
    for _ in 0..2 {
        let (mut places, mut dropped) = (burst.iter_mut(), false);
        let count = client.take(|reply| match (reply, places.next()) {
            (Ok(grant), Some(place)) => *place = grant.handle,
            _ => dropped = true,
        });
        if dropped {
            return Err("the scheduler dropped a packet".into());
        } else if count > 0 {
            return Ok(count);
        }
        client.pause();
    }
    Err("packets were lost".into())
}
