//! The worked examples of the PSPAT paper's section 5.2, and the accounting of overhead.

use fairwire_sched::{Cells, ClassId, Kind, Nanos, Overhead, bounds};

use crate::link::{FRAME, flat, rate};

const TEN_GBIT: u64 = 10_000_000_000;

#[test]
fn qfq_lags_12_packets_at_half_the_link() {
    assert_eq!(bounds::qfq(rate(TEN_GBIT), 0.5, 1500, 1500), Nanos(14_400));
}

#[test]
fn drr_lags_226_packets_among_25_flows_and_301_among_100() {
    assert_eq!(
        bounds::drr(rate(TEN_GBIT), 0.5, 0.005, 25, 1500),
        Nanos(271_200)
    );
    assert_eq!(
        bounds::drr(rate(TEN_GBIT), 0.5, 0.005, 100, 1500),
        Nanos(361_200)
    );
}

#[test]
fn the_pipeline_adds_4_microseconds_at_10_gbit_and_more_at_40() {
    let added = |bits| bounds::pipeline(Nanos(14_400), rate(bits), 1500, Nanos(1000), Nanos(1000));
    assert_eq!(added(TEN_GBIT), Nanos(18_400));
    assert_eq!(added(4 * TEN_GBIT), Nanos(21_400));
}

#[test]
fn a_flat_tree_has_the_bounds_of_the_equations() {
    let bound = |kind| flat(kind, TEN_GBIT, &[2, 1, 1]).bounds(FRAME)[ClassId(0).index()];
    assert_eq!(bound(Kind::Qfq).rate, TEN_GBIT / 2);
    assert_eq!(
        bound(Kind::Qfq).lag,
        Some(bounds::qfq(rate(TEN_GBIT), 0.5, FRAME, FRAME))
    );
    assert_eq!(
        bound(Kind::Drr).lag,
        Some(bounds::drr(rate(TEN_GBIT), 0.5, 0.25, 3, FRAME))
    );
    assert_eq!(bound(Kind::Fifo).lag, None);
}

#[test]
fn overhead_pads_and_packs() {
    assert_eq!(
        [42, 60, 1514].map(|len| Overhead::ETHERNET.charge(len)),
        [84, 84, 1538]
    );
    assert_eq!(Overhead::NONE.charge(42), 42);
    let with = |cells| Overhead {
        bytes: -14,
        min_frame: 0,
        cells,
    };
    assert_eq!([62, 63].map(|len| with(Cells::Atm).charge(len)), [53, 106]);
    assert_eq!([78, 79].map(|len| with(Cells::Ptm).charge(len)), [65, 67]);
    assert_eq!(with(Cells::None).charge(3), 1);
}
