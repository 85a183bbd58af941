//! Frames in, rows out as their flows end.

use std::io;

use fairwire_daemon::crew::Crew;
use fairwire_inspect::{Flow, Inspector, Job, Tracker, Worker};

use super::row::{FlowRow, Matched};
use crate::report::Report;

/// Ended flows give their memory back this many at a time.
const FINISH_EVERY: usize = 1024;
/// Rows are sorted and printed this many at a time, so a capture of any size fits in memory.
const PAGE: usize = 1 << 16;

pub struct Survey<'a> {
    inspector: Inspector,
    tracker: Tracker,
    crew: Crew,
    finisher: Worker,
    patterns: &'a [String],
    report: &'a mut Report,
    /// Those from `finished` on may still have jobs with the workers.
    ended: Vec<Flow>,
    finished: usize,
    frames: u64,
    flows: usize,
    max_flows: usize,
}

impl<'a> Survey<'a> {
    pub fn new(
        inspector: Inspector,
        crew: Crew,
        max_flows: usize,
        patterns: &'a [String],
        report: &'a mut Report,
    ) -> Self {
        Self {
            tracker: inspector.tracker(),
            finisher: inspector.worker(),
            inspector,
            crew,
            patterns,
            report,
            ended: Vec::new(),
            finished: 0,
            frames: 0,
            flows: 0,
            max_flows,
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        now: u64,
        frame: &[u8],
        len: u32,
        submit: impl Fn(&mut Crew, Job<&[u8]>),
    ) {
        self.frames += 1;
        if let Some(job) = self
            .tracker
            .track(now, frame, len)
            .and_then(|seen| seen.job)
        {
            submit(&mut self.crew, job);
        }
        if self.tracker.has_ended() {
            self.ended.extend(self.tracker.ended());
            if self.ended.len() - self.finished >= FINISH_EVERY {
                self.finish_ended();
            }
        }
    }

    /// Lets the workers see the frames so far.
    pub fn flush(&mut self) {
        self.crew.flush();
    }

    pub fn expire(&mut self, now: u64) {
        self.tracker.expire(now);
    }

    #[inline]
    pub fn has_page(&self) -> bool {
        self.ended.len() >= PAGE
    }

    /// Prints the flows that have ended, in the order that they began.
    pub fn print(&mut self) -> io::Result<()> {
        self.ended.extend(self.tracker.ended());
        if self.ended.is_empty() {
            return Ok(());
        }
        self.finish_ended();
        let mut flows: Vec<&Flow> = self.ended.iter().collect();
        flows.sort_unstable_by_key(|flow| flow.serial());
        let printed = match self.patterns {
            [] => self
                .report
                .table(flows.iter().map(|flow| FlowRow::of(flow))),
            texts => (self.report).table(flows.iter().map(|flow| Matched::of(flow, texts))),
        };
        self.flows += flows.len();
        self.ended.clear();
        self.finished = 0;
        printed.and_then(|()| self.report.flush())
    }

    fn finish_ended(&mut self) {
        self.crew.settle();
        for flow in &mut self.ended[self.finished..] {
            self.finisher.finish(flow);
        }
        self.finished = self.ended.len();
    }

    /// Prints the remaining flows, and logs what was left uninspected.
    pub fn finish(mut self) -> io::Result<()> {
        for flow in self.tracker.end_all() {
            self.ended.push(flow);
            if self.has_page() {
                self.print()?;
            }
        }
        self.print()?;
        let stats = self.inspector.stats();
        tracing::debug!("{} frames in {} flows; {stats:?}", self.frames, self.flows);
        fairwire_daemon::crew::warn_of_shedding(&stats);
        if self.flows >= self.max_flows && stats.evicted_flows + stats.shed_packets > 0 {
            tracing::warn!("rows may be split or missing: raise --max-flows");
        }
        Ok(())
    }
}
