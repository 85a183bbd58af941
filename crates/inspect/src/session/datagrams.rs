//! A UDP flow: each datagram is tried against every protocol, the surest signs first.

use super::Reading;
use super::stream::Segment;
use crate::App;
use crate::protocols::hello::Hello;
use crate::protocols::{Guess, bittorrent, dns, dtls, ntp, quic, rtp, sip, stun, wireguard};

#[derive(Default)]
pub struct Datagrams {
    hello: Hello,
    quic: quic::Keys,
    /// Protocols with too plain a header show in how one datagram follows another.
    rtp: [rtp::Sources; 2],
    utp: bittorrent::Utp,
    wireguard: [wireguard::Transport; 2],
}

impl Datagrams {
    pub fn push(&mut self, datagram: &Segment, reading: &mut Reading) {
        reading.scan(datagram.bytes);
        reading.end_text();
        if reading.is_naming() {
            let len = datagram.bytes.len() + datagram.missing as usize;
            self.name(datagram.bytes, len, reading);
        }
    }

    fn name(&mut self, bytes: &[u8], len: usize, reading: &mut Reading) {
        let side = reading.index;
        if quic::has_long_header(bytes) {
            return quic::read(bytes, &mut self.quic, &mut self.hello, reading);
        }
        let known = reading.session.app();
        let relayed = stun::relayed(bytes).filter(|_| known == Some(App::Stun));
        if let Some(records) = [Some(bytes), relayed]
            .into_iter()
            .flatten()
            .find(dtls::is_record)
        {
            return dtls::read(records, &mut self.hello, reading);
        }
        if stun::opens(bytes) == Guess::Yes {
            reading.recognise(App::Stun);
        } else if known.is_none() {
            let app = if sip::opens(bytes) == Guess::Yes {
                App::Sip
            } else if bittorrent::is_datagram(bytes) || self.utp.follows(side, bytes) {
                App::BitTorrent
            } else if wireguard::is_handshake(bytes, len) || self.wireguard[side].follows(bytes) {
                App::WireGuard
            } else if dns::read(bytes, len, reading) == Guess::Yes {
                return;
            } else if ntp::is_message(bytes, len) {
                App::Ntp
            } else if self.rtp[side].follows(bytes) {
                App::Rtp
            } else {
                return reading.miss();
            };
            return reading.conclude(app, None);
        }
        reading.miss();
    }

    pub fn memory(&self) -> usize {
        self.hello.memory() + self.quic.memory()
    }
}
