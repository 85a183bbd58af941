//! A dispatcher whose workers run on threads.

use std::hint::spin_loop;
use std::thread;
use std::time::Duration;

use fairwire_metronome::control::Patience;
use fairwire_metronome::{Runner, Settings, clock};

use crate::{Dispatcher, Error, Options, Work, Worker, assemble};

/// How many nanoseconds a sender that has to wait spins before it sleeps: about what a sleep costs.
const SPIN: u64 = 5000;
/// Quick work empties the rings during a sleep. The workers then block, and waking them makes the
/// sender wait again. So each packet earns this much more.
const SPIN_BY_PACKET: u64 = 20;
/// How long it then sleeps between looks.
const NAP: Duration = Duration::from_micros(50);

/// Workers on threads that wait by Metronome, and the one way to send them packets.
///
/// Dropping it stops the threads, and drops the packets that they have not reached.
pub struct Spreader<W: Work> {
    /// `None` only once a worker's panic has been passed on.
    runner: Option<Runner<Worker<W>>>,
    dispatcher: Dispatcher<W>,
    patience: Patience,
}

/// What is left when the work is done.
pub struct Finished<W: Work> {
    /// The state of each bundle.
    pub states: Vec<W::State>,
    /// The work of each worker.
    pub workers: Vec<W>,
}

impl<W: Work> Spreader<W> {
    /// Starts the workers. `work` is called with the number of each worker, and `state` with that
    /// of each bundle. Each worker gets a thread, unless `settings` says how many there are.
    pub fn start(
        options: &Options,
        settings: &Settings,
        work: impl FnMut(usize) -> W,
        state: impl FnMut(usize) -> W::State,
    ) -> Result<Self, Error> {
        let (dispatcher, workers) = assemble(options, work, state)?;
        Self::run(dispatcher, workers, settings)
    }

    /// Starts what one call of [`assemble`] made. Packets may have been sent already.
    pub fn run(
        dispatcher: Dispatcher<W>,
        workers: Vec<Worker<W>>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let settings = Settings {
            threads: settings.threads.or(Some(workers.len())),
            ..settings.clone()
        };
        Ok(Self {
            runner: Some(Runner::start(workers, &settings)?),
            dispatcher,
            patience: Patience::new(SPIN, SPIN_BY_PACKET),
        })
    }

    /// Sends a packet or gives it back at once: see [`Dispatcher::try_send`].
    #[inline]
    pub fn try_send(&mut self, packet: W::Packet) -> Result<(), W::Packet> {
        self.dispatcher.try_send(packet)
    }

    /// Sends a packet, waiting for room if there is none. While it waits it collects outputs.
    ///
    /// # Panics
    /// If it has to wait and a worker has panicked, with that panic.
    #[inline]
    pub fn send(&mut self, packet: W::Packet, output: impl FnMut(W::Output)) {
        if !self.dispatcher.has_room() {
            self.wait(output, Dispatcher::has_room);
        }
        self.dispatcher.stage(packet);
    }

    /// Lets the workers see the packets sent so far. Call it after each burst.
    pub fn flush(&mut self) {
        self.dispatcher.flush();
    }

    /// Hands over the outputs that are ready: see [`Dispatcher::collect`].
    pub fn collect(&mut self, output: impl FnMut(W::Output)) -> usize {
        self.dispatcher.collect(output)
    }

    /// The packets that have been sent, and neither processed without an output nor collected.
    pub fn outstanding(&mut self) -> usize {
        self.dispatcher.outstanding()
    }

    /// False once a worker has panicked, which stops them all.
    pub fn is_running(&self) -> bool {
        self.runner.as_ref().is_some_and(Runner::is_running)
    }

    /// Waits until every packet sent has been processed, and collects the outputs.
    ///
    /// # Panics
    /// If a worker has panicked, with that panic.
    pub fn settle(&mut self, output: impl FnMut(W::Output)) {
        self.wait(output, |dispatcher| dispatcher.outstanding() == 0);
    }

    /// [Settles](Self::settle), stops the threads, and hands back the states.
    pub fn finish(mut self, output: impl FnMut(W::Output)) -> Finished<W> {
        self.settle(output);
        Finished {
            workers: self.stop().into_iter().map(Worker::into_work).collect(),
            states: self.dispatcher.into_states(),
        }
    }

    #[cold]
    fn wait(
        &mut self,
        mut output: impl FnMut(W::Output),
        is_over: impl Fn(&mut Dispatcher<W>) -> bool,
    ) {
        self.dispatcher.flush();
        let spin = self.patience.begin(self.dispatcher.posted() as usize);
        let start = clock::now();
        loop {
            self.dispatcher.collect(&mut output);
            if is_over(&mut self.dispatcher) {
                return self.patience.end(clock::now() - start);
            }
            if !self.is_running() {
                self.stop();
            }
            if clock::now() - start < spin {
                spin_loop();
            } else {
                thread::sleep(NAP);
            }
        }
    }

    /// Ends the threads, and passes on the panic of any.
    fn stop(&mut self) -> Vec<Worker<W>> {
        self.runner.take().expect("a worker has panicked").stop()
    }
}
