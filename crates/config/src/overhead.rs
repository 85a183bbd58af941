//! The `overhead` key: what a frame costs on the bottleneck.

use fairwire_sched::{Cells, Overhead};

use crate::source::Problem;
use crate::spelling;
use crate::value::{Keys, Value, optional};

pub(crate) const BYTES: std::ops::RangeInclusive<i32> = -64..=256;

const KEYS: Keys<4> = Keys {
    table: "`overhead`",
    known: ["bytes", "min_frame", "cells", "preset"],
    synonyms: &[
        ("mpu", "min_frame"),
        ("min", "min_frame"),
        ("minimum", "min_frame"),
    ],
    unsupported: &[],
};

const CELLS: &[(&str, Cells)] = &[
    ("none", Cells::None),
    ("atm", Cells::Atm),
    ("ptm", Cells::Ptm),
];

/// Bytes count from an Ethernet frame without its checksum, so each is 14 less than the figure that
/// CAKE, which counts from the IP header, has under the same name.
const PRESETS: &[(&str, Overhead)] = &[
    ("ethernet", Overhead::ETHERNET),
    ("none", Overhead::NONE),
    ("pppoe", preset(32, 84, Cells::None)),
    ("docsis", preset(4, 64, Cells::None)),
    ("ptm", preset(8, 68, Cells::Ptm)),
    ("bridged-ptm", preset(8, 68, Cells::Ptm)),
    ("pppoe-ptm", preset(16, 68, Cells::Ptm)),
    ("atm", preset(26, 0, Cells::Atm)),
    ("pppoe-llcsnap", preset(26, 0, Cells::Atm)),
    ("pppoe-vcmux", preset(18, 0, Cells::Atm)),
    ("pppoa-llc", preset(0, 0, Cells::Atm)),
    ("pppoa-vcmux", preset(-4, 0, Cells::Atm)),
    ("bridged-llcsnap", preset(18, 0, Cells::Atm)),
    ("bridged-vcmux", preset(10, 0, Cells::Atm)),
    ("ipoa-llcsnap", preset(2, 0, Cells::Atm)),
    ("ipoa-vcmux", preset(-6, 0, Cells::Atm)),
];

const fn preset(bytes: i32, min_frame: u32, cells: Cells) -> Overhead {
    Overhead {
        bytes,
        min_frame,
        cells,
    }
}

/// Reads a preset's name, a number of bytes, or a table in which `bytes` adds to a preset's.
pub(crate) fn read(value: Value<'_>) -> Result<Overhead, Problem> {
    let named = |value: Value<'_>| value.parse(|text| spelling::choose("overhead", text, PRESETS));
    if !value.is_table() {
        if value.text()?.starts_with(char::is_alphabetic) {
            return named(value);
        }
        return Ok(preset(value.integer(BYTES)?, 0, Cells::None));
    }
    let [bytes, min_frame, cells, base] = value.fields(&KEYS)?;
    let base = optional(base, named)?.unwrap_or(Overhead::NONE);
    let cell = |value: Value<'_>| value.parse(|text| spelling::choose("kind of cell", text, CELLS));
    Ok(preset(
        base.bytes + optional(bytes, |value| value.integer(BYTES))?.unwrap_or(0),
        optional(min_frame, |value| value.integer(0..=256))?.unwrap_or(base.min_frame),
        optional(cells, cell)?.unwrap_or(base.cells),
    ))
}
