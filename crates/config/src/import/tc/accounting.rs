//! `overhead`, `mpu` and `linklayer`: what a frame is charged.

use fairwire_sched::{Cells, Overhead};

use super::arguments::{Arguments, abbreviates};
use super::device::Device;
use crate::source::Problem;

/// Reads an option about what a frame is charged, if `word` is one.
pub(super) fn accounting(
    word: &str,
    arguments: &mut Arguments<'_>,
    overhead: &mut Overhead,
) -> Result<bool, Problem> {
    match word {
        "overhead" => overhead.bytes = arguments.number()?,
        "mpu" => overhead.min_frame = arguments.size()?,
        "linklayer" | "linklay" => {
            overhead.cells = arguments.parse("ethernet, atm or adsl", |text| match text {
                "atm" | "adsl" => Some(Cells::Atm),
                _ => abbreviates(text, "ethernet").then_some(Cells::None),
            })?;
        }
        _ => return Ok(false),
    }
    if !crate::overhead::BYTES.contains(&overhead.bytes) || overhead.min_frame > 256 {
        return Err(
            arguments.unsupported("an overhead is from -64 to 256 bytes, and an mpu up to 256")
        );
    }
    Ok(true)
}

/// Gives the link what one command said.
pub(super) fn account(
    device: &mut Device,
    overhead: Overhead,
    arguments: &mut Arguments<'_>,
) -> Result<(), Problem> {
    if overhead != Overhead::NONE && *device.overhead.get_or_insert(overhead) != overhead {
        return Err(arguments.problem(
            "an earlier line gives another overhead, mpu or linklayer: fairwire has one for the whole link",
        ));
    }
    Ok(())
}
