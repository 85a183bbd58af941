//! Who runs the inspector's jobs: the calling thread, or workers that jobs are spread over.

use fairwire_buffer::{Cache, Capacity, Frame, Pool};
use fairwire_inspect::{Inspector, Job, Shard, Stats, Worker};
use fairwire_spread::{Options, Settings, Spreader, Work};

/// Room for the payloads that wait for workers.
const PAYLOAD_BYTES: u64 = 16 << 20;

/// Why workers could not be started.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are not valid, or the system refused a thread.
    #[error("cannot start the inspection workers: {0}")]
    Spread(#[from] fairwire_spread::Error),
    /// There is no room for their payloads.
    #[error(transparent)]
    Pool(#[from] fairwire_buffer::Error),
}

/// Runs jobs. Workers get a copy of each payload, so no frame ever waits for one.
pub struct Crew(Hands);

enum Hands {
    Own(Worker, Shard),
    Spread(Box<Spread>),
}

struct Spread {
    inspector: Inspector,
    spreader: Spreader<Inspect>,
    cache: Cache,
}

struct Inspect(Worker);

impl Work for Inspect {
    /// The hash has its own copy, so that dispatch reads nothing that a worker writes.
    type Packet = (u32, Job<Frame>);
    type State = Shard;
    /// The payload's buffer, on its way back.
    type Output = Frame;

    fn flow(packet: &Self::Packet) -> u32 {
        packet.0
    }

    fn process(&mut self, shard: &mut Shard, (_, job): Self::Packet) -> Option<Frame> {
        self.0.inspect(shard, &job);
        Some(job.into_payload())
    }
}

impl Crew {
    /// Runs each job at once, on the calling thread. The same frames always give the same result.
    pub fn inline(inspector: &Inspector) -> Self {
        Self(Hands::Own(inspector.worker(), Shard::default()))
    }

    /// Starts worker threads.
    pub fn spread(inspector: &Inspector, options: &Options) -> Result<Self, Error> {
        let work = |_| Inspect(inspector.worker());
        let shard = |_| Shard::default();
        let spreader = Spreader::start(options, &Settings::default(), work, shard)?;
        let pool = Pool::new(Capacity {
            frames: options.capacity as u32 + 1,
            bytes: PAYLOAD_BYTES,
        })?;
        Ok(Self(Hands::Spread(Box::new(Spread {
            inspector: inspector.clone(),
            spreader,
            cache: pool.cache(),
        }))))
    }

    /// Takes a job without waiting. If the workers have no room, it is shed and counted.
    #[inline]
    pub fn offer(&mut self, job: Job<&[u8]>) {
        match &mut self.0 {
            Hands::Own(worker, shard) => worker.inspect(shard, &job),
            Hands::Spread(spread) => spread.offer(job),
        }
    }

    /// Takes a job, and waits for room if the workers have none.
    #[inline]
    pub fn send(&mut self, job: Job<&[u8]>) {
        match &mut self.0 {
            Hands::Own(worker, shard) => worker.inspect(shard, &job),
            Hands::Spread(spread) => spread.send(job),
        }
    }

    /// Lets the workers see the jobs so far. Call it after each burst.
    pub fn flush(&mut self) {
        if let Hands::Spread(spread) = &mut self.0 {
            spread.spreader.flush();
            spread.spreader.collect(|frame| spread.cache.free(frame));
        }
    }

    /// Waits until every job has run.
    pub fn settle(&mut self) {
        if let Hands::Spread(spread) = &mut self.0 {
            spread.settle();
        }
    }

    /// False once a worker has panicked.
    pub fn is_running(&self) -> bool {
        !matches!(&self.0, Hands::Spread(spread) if !spread.spreader.is_running())
    }
}

impl Spread {
    fn offer(&mut self, job: Job<&[u8]>) {
        let Some(copy) = self.cache.copy(job.payload()) else {
            return self.inspector.count_shed();
        };
        if let Err((_, job)) = self.spreader.try_send((job.pair_hash(), job.map(|_| copy))) {
            self.cache.free(job.into_payload());
            self.inspector.count_shed();
        }
    }

    fn send(&mut self, job: Job<&[u8]>) {
        let copy = self.cache.copy(job.payload()).or_else(|| {
            self.settle();
            self.cache.copy(job.payload())
        });
        let Some(copy) = copy else {
            return self.inspector.count_shed();
        };
        let packet = (job.pair_hash(), job.map(|_| copy));
        self.spreader.send(packet, |frame| self.cache.free(frame));
    }

    fn settle(&mut self) {
        self.spreader.settle(|frame| self.cache.free(frame));
    }
}

/// Logs the inspection that was left undone, if there was any.
pub fn warn_of_shedding(stats: &Stats) {
    for (count, what) in [
        (
            stats.shed_packets,
            "packets were not inspected, for lack of room",
        ),
        (
            stats.shed_flows,
            "flows were inspected only in part, for lack of memory",
        ),
        (
            stats.evicted_flows,
            "flows were forgotten early, because the flow table was full",
        ),
        (
            stats.shed_bodies,
            "compressed bodies expanded too much to be read to their end",
        ),
    ] {
        if count > 0 {
            tracing::warn!("{count} {what}");
        }
    }
}
