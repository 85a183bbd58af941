//! What a worker claims under the bounded-bundle policy.

use std::sync::atomic::Ordering::Relaxed;

use super::{Hand, Seat};
use crate::Work;
use crate::pace::Pace;

/// How many turns in a row a bundle may keep its worker in the hope that an idle one takes those
/// that wait. An idle worker may be on a vacation, or off its CPU.
const OVERTIME: u32 = 4;

/// Claims from the worker's own desk, whose states its cache holds, and only failing that borrows.
pub(super) fn claim<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>, pace: &Pace) {
    let has_own = || seat.office.rooms[seat.home].has_work();
    if !hand.is_empty() {
        let room = hand.room;
        visit(seat, hand, pace, room, room == seat.home || !has_own());
    }
    if hand.is_empty() && has_own() {
        visit(seat, hand, pace, seat.home, true);
    }
    let mut lenders = seat.lenders();
    while hand.is_empty()
        && let Some(room) = lenders.next()
    {
        visit(seat, hand, pace, room, true);
    }
}

/// Hands back what the worker holds of a room's desk and, if it `stays`, claims about a turn's worth.
fn visit<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>, pace: &Pace, index: usize, stays: bool) {
    let room = &seat.office.rooms[index];
    let mut place = room.enter();
    let Some(desk) = place.as_deref_mut() else {
        return;
    };
    hand.room = index;
    let (mail, stride, at_home) = (room.mail(desk), pace.stride(), index == seat.home);

    // A backlog that takes less than a turn starves nobody, and is not worth sorting.
    let is_short = at_home && mail + desk.bundles.queued() <= pace.fits();
    if !is_short {
        desk.sort(mail);
    }

    if let Some(last) = hand.settle(desk) {
        // It costs less for an idle worker to take the small bundles than for this one to move.
        if stays
            && desk.bundles.has_packets(last.bundle)
            && desk.overtime < OVERTIME
            && seat.office.idle.load(Relaxed) > 0
        {
            desk.overtime += u32::from(desk.bundles.has_ready());
            hand.add(desk, last, stride);
        } else {
            desk.bundles.release(last);
        }
    }

    if stays && hand.is_empty() {
        if is_short && !desk.bundles.has_ready() {
            if mail > 0 && desk.bundles.is_at_rest() {
                room.publish(desk);
                return hand.take_desk(&mut place, mail);
            }
            desk.sort(mail);
        }
        while let Some(claim) = desk.bundles.claim_next() {
            desk.overtime = 0;
            if hand.add(desk, claim, stride) >= stride {
                break;
            }
        }
    }

    room.publish(desk);
    let leaves_work = desk.bundles.has_ready();
    drop(place);
    if leaves_work && seat.office.bells.len() > 1 {
        seat.office.wake_any();
    }
}
