//! What a worker claims under each of the paper's three policies.

use super::{Hand, Seat};
use crate::Work;
use crate::desk::Desk;
use crate::pace::STRIDE;
use crate::ready::Pick;

/// Section 3.1: the packets that were hashed to this worker, in order of arrival.
pub(super) fn direct_hash<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>) {
    let room = &seat.office.rooms[seat.home];
    if room.has_work() {
        let mut desk = room.enter();
        let mail = desk.as_deref().map_or(0, |desk| room.mail(desk));
        hand.take_desk(&mut desk, mail);
    }
}

/// Section 3.2: what was handed to the bundle that it owns, or else the next packet to arrive.
///
/// The inbox is the paper's receive queue, and a bundle's queue is its connection queue.
pub(super) fn packet_handoff<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>) {
    loop {
        let mut next = None;
        visit(seat, hand, |desk, hand, mail| {
            if !go_on(desk, hand) && mail > 0 {
                desk.open(1, |_, packet| next = Some(packet));
            }
        });
        let Some(packet) = next else { return };
        // Other workers take later packets meanwhile, and may reach this one's bundle first.
        let flow = W::flow(&packet);
        let mut desk = seat.office.rooms[0].enter();
        let desk = desk.as_mut().expect("a shared desk is never taken whole");
        desk.bundles.push(desk.bundles.of(flow), packet);
        if let Some(claim) = desk.bundles.claim(Pick::Eldest) {
            hand.add(desk, claim, 1);
            return;
        }
    }
}

/// Section 3.3: more of the bundle that it owns, or else the bundle that has waited longest.
pub(super) fn last_flow_bundle<W: Work>(seat: &Seat<W>, hand: &mut Hand<W>) {
    visit(seat, hand, |desk, hand, mail| {
        desk.sort(mail);
        if !go_on(desk, hand)
            && let Some(claim) = desk.bundles.claim(Pick::Eldest)
        {
            hand.add(desk, claim, STRIDE);
        }
    });
}

/// Takes more of the bundle in hand, or releases it if it is empty.
fn go_on<W: Work>(desk: &mut Desk<W>, hand: &mut Hand<W>) -> bool {
    match hand.settle(desk) {
        Some(claim) if desk.bundles.has_packets(claim.bundle) => _ = hand.add(desk, claim, STRIDE),
        Some(claim) => desk.bundles.release(claim),
        None => {}
    }
    !hand.is_empty()
}

/// Visits the one desk that all share, if there is cause to, and wakes a worker for what is left.
fn visit<W: Work>(
    seat: &Seat<W>,
    hand: &mut Hand<W>,
    choose: impl FnOnce(&mut Desk<W>, &mut Hand<W>, usize),
) {
    let room = &seat.office.rooms[0];
    if hand.is_empty() && !room.has_work() {
        return;
    }
    if let Some(desk) = room.enter().as_deref_mut() {
        choose(desk, hand, room.mail(desk));
        room.publish(desk);
    }
    if seat.office.bells.len() > 1 && room.has_work() {
        seat.office.wake_any();
    }
}
