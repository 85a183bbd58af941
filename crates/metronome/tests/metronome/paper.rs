//! The controller against the equations of the Metronome paper, by their numbers there.

use std::iter;
use std::time::Duration;

use fairwire_metronome::control::{Controller, Plan, Ring, Turn, short_timeout};
use fairwire_metronome::{Polled, Wait};

use crate::world::{MS, US, World, assert_near, mean, poisson, steady};

/// The paper's rule with sleeps that end on time, as its analysis assumes.
fn ideal(target: u64, threads: usize) -> World {
    World {
        lateness: 0,
        ..World::new(Wait::Metronome, target, threads)
    }
}

fn controller(threads: usize) -> Controller {
    Controller::new(&ideal(10 * US, threads).settings, threads, Ring::default())
}

fn turn(start: u64, end: u64, more: bool) -> Turn {
    Turn {
        start,
        end,
        polled: Polled { packets: 1, more },
        ..Turn::default()
    }
}

/// Compares the vacations below the short timeout with equation 5.
#[track_caller]
fn assert_equation_5(vacations: &[u64], short: f64, long: f64, threads: usize) {
    for x in (1..10).map(|tenth| short * f64::from(tenth) / 10.0) {
        let expected = 1.0 - (1.0 - x / long).powi(threads as i32 - 1);
        let below = vacations.iter().filter(|&&v| v as f64 <= x).count();
        let measured = below as f64 / vacations.len() as f64;
        assert!(
            (measured - expected).abs() < 0.035,
            "M = {threads}, x = {x}: {measured} for {expected}"
        );
    }
}

#[test]
fn equations_3_and_4_tie_the_busy_period_to_the_load() {
    for gap in [200, 50, 40, 25] {
        let world = ideal(50 * US, 1);
        let rho = world.service as f64 / gap as f64;
        let outcome = world.run(poisson(gap), 20 * MS);
        let settled = &outcome.loads[20..];
        assert_near(
            mean(&outcome.busy),
            mean(&outcome.vacations) * rho / (1.0 - rho),
            0.02,
        );
        assert_near(
            settled.iter().sum::<f64>() / settled.len() as f64,
            rho,
            0.02,
        );
    }
}

#[test]
fn equation_10_smooths_the_load_and_equation_12_sets_the_timeout() {
    let (mut rng, mut controller) = (fastrand::Rng::with_seed(10), controller(3));
    let (mut now, mut rho) = (0, 0.0);
    controller.plan(&turn(0, 0, false));
    for _ in 0..1000 {
        let (vacation, busy) = (rng.u64(1..40 * US), rng.u64(..40 * US));
        let start = now + vacation;
        now = start + busy;
        // A busy period is one cycle, however many turns it takes.
        controller.plan(&turn(start, start + busy / 2, true));
        let plan = controller.plan(&turn(start + busy / 2, now, false));
        rho = 0.75 * rho + 0.25 * busy as f64 / (vacation + busy) as f64;
        assert_near(controller.load(), rho, 1e-9);
        let short = 3.0 * (1.0 - rho) / (1.0 - rho.powi(3)) * 10_000.0;
        assert_eq!(plan, Plan::Sleep(now + short.round() as u64));
    }
}

#[test]
fn equation_11_holds_at_loads_of_0_and_1() {
    for threads in [1, 2, 3, 6, 1024] {
        assert_eq!(
            short_timeout(10 * US, threads, 0.0),
            threads as u64 * 10 * US
        );
        assert_eq!(short_timeout(10 * US, threads, 1.0), 10 * US);
    }
}

#[test]
fn the_estimate_reaches_both_ends() {
    let mut controller = controller(3);
    for n in 0..1000 {
        assert_eq!(
            controller.plan(&turn(n * 100 * US, (n + 1) * 100 * US, true)),
            Plan::Poll
        );
    }
    assert_near(controller.load(), 1.0, 1e-9);
    assert_eq!(controller.timeout(), 10 * US);
    for now in (0..1000).map(|n| 100 * MS + n * 10 * US) {
        controller.plan(&turn(now, now, false));
    }
    assert_eq!((controller.load(), controller.timeout()), (0.0, 30 * US));
}

#[test]
fn equation_13_inverts_equation_12() {
    for threads in 2..8 {
        for rho in [0.1, 0.5, 0.9f64] {
            let (m, short) = (threads as f64, short_timeout(10 * US, threads, rho) as f64);
            assert_near(
                short / m * (1.0 - rho.powf(m)) / (1.0 - rho),
                10_000.0,
                1e-4,
            );
        }
    }
}

/// The paper prints an exponent of M in equation 8. Its mean, T_S/M, is that of M − 1 competitors.
#[test]
fn at_no_load_vacations_follow_equation_5_with_equal_timeouts() {
    for threads in [2, 3, 5] {
        let short = threads as u64 * 10 * US;
        // With no load nothing shifts the threads' phases, so each run is one sample of them.
        let runs = (0..2000).map(|seed| World {
            seed,
            ..ideal(10 * US, threads)
        });
        let round =
            |world: World| world.run(iter::empty(), 3 * short).vacations[..threads].to_vec();
        let vacations: Vec<_> = runs.flat_map(round).collect();
        assert_equation_5(&vacations, short as f64, short as f64, threads);
        assert_near(mean(&vacations), 10_000.0, 0.001);
    }
}

#[test]
fn at_high_load_vacations_follow_equations_5_to_7() {
    for threads in [2, 3, 5] {
        let mut world = World {
            service: 96,
            ..ideal(50 * US, threads)
        };
        world.settings.long_timeout = Duration::from_micros(500);
        let outcome = world.run(poisson(100), 1500 * MS);
        let (m, long) = (threads as f64, 500_000.0);
        let timeouts: Vec<_> = outcome
            .loads
            .iter()
            .map(|&rho| short_timeout(50 * US, threads, rho))
            .collect();
        let short = mean(&timeouts);
        assert_equation_5(&outcome.vacations, short, long, threads);
        assert_near(
            mean(&outcome.vacations),
            long / m * (1.0 - (1.0 - short / long).powf(m)),
            0.03,
        );
        // Equation 7's integral, which the paper prints without its leading "1 −".
        let each_backup = (1.0 - (1.0 - short / long).powf(m - 1.0)) / (m - 1.0);
        let wins = outcome.backup_wins as f64 / outcome.vacations.len() as f64;
        // It takes the backups' phases to be independent, which holds only roughly.
        assert_near(wins / (m - 1.0), each_backup, 0.2);
    }
}

/// Table 2 of the paper asks for 10 µs at about half load, and measures 19.55.
#[test]
fn the_rule_overshoots_its_target_as_in_the_paper() {
    let world = World {
        service: 34,
        lateness: 4 * US,
        ..ideal(10 * US, 3)
    };
    assert_near(
        mean(&world.run(steady(67), 100 * MS).vacations),
        19_550.0,
        0.1,
    );
}
