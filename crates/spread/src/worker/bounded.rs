//! What a worker claims under the bounded-bundle policy.

use super::{Hand, Seat};
use crate::Work;
use crate::desk::Desk;
use crate::pace::Pace;
use crate::ready::Pick;

/// One turn in this many goes to the bundle that has waited longest, however heavy it is.
const ELDEST: u32 = 16;
/// The turns for which the bundle with most of a desk's packets may leave the rest to borrowers
/// that do not come. It costs less for them to take the small bundles than for the large to move.
const OVERTIME: u32 = 4;
/// Such a bundle is dominant once it fills one worker's share of the room, or of this much of it.
const ROOM: usize = 4096;

/// What a worker may claim at a visit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Take {
    Any,
    /// More of the bundle in hand, if that has a right to stay.
    More,
    Nothing,
}

/// Claims from the worker's own desk, whose states its cache holds. It borrows if that has nothing,
/// and on every other turn from a desk whose own worker is taken up with a dominant bundle.
pub(super) fn claim<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>, pace: &Pace) {
    let rooms = &seat.office.rooms;
    let has_own = || rooms[seat.home].has_work();
    let was_home = hand.room == seat.home;
    let neglected = seat
        .lenders()
        .find(|&r| was_home && rooms[r].is_neglected());
    if !hand.is_empty() {
        let take = match neglected {
            Some(_) => Take::More,
            None if was_home || !has_own() => Take::Any,
            None => Take::Nothing,
        };
        visit(seat, hand, pace, hand.room, take);
    }
    let own = std::iter::once(seat.home).filter(|_| has_own());
    let mut choices = neglected.into_iter().chain(own).chain(seat.lenders());
    while hand.is_empty()
        && let Some(room) = choices.next()
    {
        visit(seat, hand, pace, room, Take::Any);
    }
}

/// Hands back what the worker holds of a room's desk, and claims what it may `take` there.
fn visit<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>, pace: &Pace, index: usize, take: Take) {
    let room = &seat.office.rooms[index];
    let mut place = room.enter();
    let Some(desk) = place.as_deref_mut() else {
        return;
    };
    hand.room = index;
    let options = &seat.office.options;
    let (mail, has_peers) = (room.mail(desk), options.workers > 1);

    // A backlog that takes less than a turn starves nobody, and is not worth sorting.
    let is_short = index == seat.home && mail + desk.bundles.queued() <= pace.fits();
    if !is_short {
        desk.sort(mail);
    }

    if let Some(last) = hand.settle(desk) {
        desk.is_neglected &= index != seat.home;
        let (own, others) = desk.bundles.backlogs(last.bundle);
        let may_stay = take != Take::Nothing && has_peers && !is_short && own > others;
        // Only one worker at a time can serve a bundle, so one that outgrows a worker's share holds
        // them all back, and must never pause for long.
        let is_dominant = own * options.workers >= options.capacity.min(ROOM);
        if may_stay && desk.overtime < OVERTIME && (is_dominant || others <= pace.fits()) {
            desk.is_neglected = is_dominant;
            desk.overtime = if others > 0 { desk.overtime + 1 } else { 0 };
            hand.add(desk, last, pace.stride());
        } else if may_stay && is_dominant {
            desk.is_neglected = true;
            take_turn(desk, hand, pace);
            desk.overtime *= u32::from(desk.bundles.has_ready());
            hand.add(desk, last, pace.stride());
        } else {
            desk.bundles.release(last);
        }
    }

    if take == Take::Any && hand.is_empty() {
        desk.overtime = 0;
        if is_short && !desk.bundles.has_ready() {
            if mail > 0 && desk.bundles.is_at_rest() {
                room.publish(desk);
                return hand.take_desk(&mut place, mail);
            }
            desk.sort(mail);
        }
        take_turn(desk, hand, pace);
    }

    room.publish(desk);
    let leaves_work = desk.bundles.has_ready();
    drop(place);
    if leaves_work && has_peers {
        seat.office.wake_any();
    }
}

/// Claims about a turn's worth of the bundles that wait.
fn take_turn<W: Work>(desk: &mut Desk<W>, hand: &mut Hand<W>, pace: &Pace) {
    desk.turns = (desk.turns + 1) % ELDEST;
    let pick = match desk.turns {
        0 => Pick::Eldest,
        _ => Pick::Lightest,
    };
    while let Some(claim) = desk.bundles.claim(pick) {
        let most = match desk.bundles.is_light(claim.bundle) {
            true => pace.train(),
            false => pace.stride(),
        };
        if hand.add(desk, claim, most) >= pace.stride() {
            break;
        }
    }
}
