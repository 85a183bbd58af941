//! What a protocol's reader is given with each payload: the means to say what it found.

use std::sync::atomic::Ordering;

use super::Session;
use crate::patterns::Scan;
use crate::{App, Inspector};

/// How many payloads that say nothing a side may send before it is given up on.
const PATIENCE: u8 = 16;
const LONGEST_HOST: usize = 253;

/// What is kept of each side of any flow.
#[derive(Default)]
pub(super) struct Side {
    pub scan: Scan,
    pub jobs: u16,
    misses: u8,
}

pub struct Reading<'a> {
    pub inspector: &'a Inspector,
    /// Room for decrypted or decompressed bytes.
    pub scratch: &'a mut Vec<u8>,
    pub(super) session: &'a Session,
    pub(super) index: usize,
    pub(super) side: &'a mut Side,
    /// A bit for each side that may yet name the flow.
    pub(super) naming: &'a mut u8,
    pub(super) matches: &'a mut Vec<usize>,
}

impl Reading<'_> {
    pub fn is_deep(&self) -> bool {
        self.inspector.options.deep
    }

    /// Whether this side may yet name the flow.
    pub fn is_naming(&self) -> bool {
        *self.naming >> self.index & 1 != 0
    }

    /// Whether more of this side's bytes are of any use.
    pub fn is_wanted(&self) -> bool {
        self.is_deep() || self.is_naming()
    }

    /// Says what the flow carries, while its name may be still to come. The first word stands,
    /// except that STUN only prepares the way for DTLS.
    pub fn recognise(&mut self, app: App) {
        let known = self.session.app();
        if self.is_naming() && (known.is_none() || (known, app) == (Some(App::Stun), App::Dtls)) {
            self.session.app.store(app as u8, Ordering::Release);
        }
    }

    /// Says all there is to say of the flow. A `host` that no server could have is left out.
    pub fn conclude(&mut self, app: App, host: Option<&[u8]>) {
        if !self.is_naming() {
            return;
        }
        self.recognise(app);
        let host = host.map(|host| host.strip_suffix(b".").unwrap_or(host));
        let is_name = |host: &&[u8]| {
            (1..=LONGEST_HOST).contains(&host.len()) && host.iter().all(u8::is_ascii_graphic)
        };
        if let Some(Ok(host)) = host.filter(is_name).map(str::from_utf8) {
            self.session.app.store(app as u8, Ordering::Release);
            (self.session.host).get_or_init(|| host.to_ascii_lowercase().into());
        }
        *self.naming = 0;
    }

    /// Notes a payload that brought the name no nearer.
    pub fn miss(&mut self) {
        self.side.misses = self.side.misses.saturating_add(1);
        if self.side.misses >= PATIENCE {
            self.give_up();
        }
    }

    /// Says that this side will not name the flow. The other still may.
    pub fn give_up(&mut self) {
        *self.naming &= !(1 << self.index);
    }

    /// Matches patterns against the next bytes of this side's text.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8]) {
        if self.is_deep() {
            (self.inspector.patterns).scan(&mut self.side.scan, bytes, self.matches);
        }
    }

    /// Ends this side's text. No match reaches across that.
    pub fn end_text(&mut self) {
        (self.inspector.patterns).end(&mut self.side.scan, self.matches);
    }
}
