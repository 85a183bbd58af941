//! How many threads to run, and on which CPUs.

use std::path::Path;
use std::{fs, io, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{Error, Settings, Wait};

/// The paper's choice of M.
const PAPER_THREADS: usize = 3;

/// The CPUs that the calling thread may run on, in order.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .collect())
}

/// Keeps the calling thread to `cpus`.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    for &cpu in cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU) {
        set.set(cpu);
    }
    Ok(sched_setaffinity(None, &set)?)
}

/// The NUMA node of a network interface's device. A virtual interface has none.
pub fn interface_node(interface: &str) -> Option<usize> {
    let path = Path::new("/sys/class/net")
        .join(interface)
        .join("device/numa_node");
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// What the process may use.
pub(crate) struct Machine {
    allowed: Vec<usize>,
    /// Those of the allowed CPUs that are on the queues' node.
    near: Vec<usize>,
    /// How many CPUs' worth of time its control group grants.
    allowance: usize,
}

impl Machine {
    pub fn probe(node: Option<usize>) -> io::Result<Self> {
        let allowed = allowed_cpus()?;
        let on = |node, cpu| {
            Path::new(&format!("/sys/devices/system/node/node{node}/cpu{cpu}")).exists()
        };
        let near = allowed
            .iter()
            .copied()
            .filter(|&cpu| node.is_some_and(|node| on(node, cpu)));
        Ok(Self {
            near: near.collect(),
            allowance: thread::available_parallelism()?.get(),
            allowed,
        })
    }

    /// The CPUs that each thread may run on.
    pub fn place(&self, settings: &Settings, queues: usize) -> Result<Vec<Vec<usize>>, Error> {
        if let Some(&cpu) = settings.cpus.iter().find(|cpu| !self.allowed.contains(cpu)) {
            let allowed = self.allowed.clone();
            return Err(Error::Cpu { cpu, allowed });
        }
        let cpus = [&settings.cpus, &self.near]
            .into_iter()
            .find(|cpus| !cpus.is_empty());
        let cpus = cpus.unwrap_or(&self.allowed);
        let (wanted, most) = match settings.wait {
            Wait::Adaptive => (queues + 1, usize::MAX),
            Wait::Metronome => (queues.max(PAPER_THREADS), usize::MAX),
            Wait::Busy | Wait::Block => (queues, queues),
        };
        let default = wanted.min(cpus.len()).min(self.allowance);
        let threads = settings.threads.unwrap_or(default).min(most);
        let place = |thread: usize| match settings.wait {
            _ if !settings.cpus.is_empty() => vec![cpus[thread % cpus.len()]],
            // From the last CPU down, as the first ones take most of the system's own work.
            Wait::Metronome => vec![cpus[cpus.len() - 1 - thread % cpus.len()]],
            // Left a choice, the kernel moves a thread to whichever CPU is idle.
            _ => cpus.clone(),
        };
        Ok((0..threads).map(place).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(
        near: &[usize],
        allowance: usize,
        queues: usize,
        settings: Settings,
    ) -> Vec<Vec<usize>> {
        let machine = Machine {
            allowed: (0..8).collect(),
            near: near.to_vec(),
            allowance,
        };
        machine.place(&settings, queues).unwrap()
    }

    fn waiting(wait: Wait) -> Settings {
        Settings {
            wait,
            ..Settings::default()
        }
    }

    #[test]
    fn a_queue_gets_a_thread_and_all_share_a_backup() {
        assert_eq!(place(&[], 8, 1, Settings::default()).len(), 2);
        assert_eq!(place(&[], 8, 4, Settings::default()).len(), 5);
        assert_eq!(place(&[], 8, 4, waiting(Wait::Busy)).len(), 4);
    }

    #[test]
    fn the_allowance_caps_the_default_but_not_a_choice() {
        for wait in Wait::ALL {
            assert_eq!(place(&[], 2, 16, waiting(wait)).len(), 2);
            let chosen = Settings {
                threads: Some(5),
                ..waiting(wait)
            };
            assert_eq!(place(&[], 2, 16, chosen).len(), 5);
        }
    }

    #[test]
    fn threads_keep_to_the_node_of_the_port() {
        assert_eq!(place(&[4, 5], 8, 4, Settings::default()), [[4, 5], [4, 5]]);
        assert_eq!(
            place(&[4, 5, 6, 7], 8, 1, waiting(Wait::Metronome)),
            [[7], [6], [5]]
        );
    }

    #[test]
    fn named_cpus_win_over_the_node_and_are_dealt_in_turn() {
        let settings = Settings {
            cpus: vec![1, 3],
            threads: Some(3),
            ..Settings::default()
        };
        assert_eq!(place(&[4, 5], 8, 1, settings), [[1], [3], [1]]);
    }

    #[test]
    fn a_forbidden_cpu_is_named() {
        let settings = Settings {
            cpus: vec![100_000],
            ..Settings::default()
        };
        let error = Machine::probe(None)
            .unwrap()
            .place(&settings, 1)
            .unwrap_err();
        assert!(
            error.to_string().starts_with("CPU 100000 is not"),
            "{error}"
        );
    }

    #[test]
    fn a_node_with_no_allowed_cpu_leaves_them_all() {
        let machine = Machine::probe(Some(100_000)).unwrap();
        assert_eq!(
            machine.place(&Settings::default(), 1).unwrap()[0],
            allowed_cpus().unwrap()
        );
        assert_eq!(interface_node("lo"), None);
    }
}
