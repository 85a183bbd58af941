//! The user's patterns as automata, whose whole state between two packets is a few numbers.

use aho_corasick::automaton::{Automaton as Literals, StateID as LiteralState};
use aho_corasick::{Anchored, dfa, nfa::contiguous};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{prefilter::Prefilter, primitives::StateID, start, syntax};
use regex_automata::{MatchKind, nfa::thompson};

/// Up to this many bytes of literals get a table, which is faster and far larger than a trie.
const TABLE_LITERALS: usize = 16 << 10;
const MAX_LITERAL_BYTES: usize = 16 << 20;
const MAX_REGEXES: usize = 1024;
/// Expressions share an automaton, up to this many and this size.
const GROUP: usize = 32;
const AUTOMATON_BYTES: usize = 2 << 20;
/// How many bytes an automaton reads between two chances to skip.
const STRIDE: usize = 32;

/// Something to look for in a flow's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Exactly these bytes.
    Literal(Vec<u8>),
    /// A regular expression over bytes, in the syntax of the `regex` crate without Unicode.
    Regex(String),
}

/// Why patterns were refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A pattern has no bytes.
    #[error("an empty pattern would match every flow")]
    Empty,
    /// An expression is not valid, or is too intricate.
    #[error("cannot use the regular expression {pattern:?}: {reason}")]
    Regex {
        /// The expression.
        pattern: String,
        /// What is wrong with it.
        reason: String,
    },
    /// There are more patterns than the limits allow.
    #[error("too many patterns: the limits are {MAX_REGEXES} expressions and 16 MiB of literals")]
    TooMany,
}

#[derive(Default)]
pub(crate) struct Patterns {
    literals: Option<Group<LiteralSet>>,
    regexes: Vec<Group<dense::DFA<Vec<u32>>>>,
}

enum LiteralSet {
    Table(dfa::DFA),
    Trie(contiguous::NFA),
}

struct Group<A> {
    automaton: A,
    /// The user's index of each of the automaton's patterns.
    indexes: Vec<usize>,
    /// A vector search for what every match starts with, where there is a fast one.
    openings: Option<Prefilter>,
}

impl<A> Group<A> {
    /// Takes `state` through `bytes`. While it is `idle`, with no match begun, bytes where none can
    /// begin are skipped.
    #[inline]
    fn walk<S: Copy + PartialEq>(
        &self,
        mut state: S,
        idle: Option<S>,
        mut bytes: &[u8],
        mut step: impl FnMut(S, u8) -> S,
    ) -> S {
        let openings = self.openings.as_ref().filter(|_| idle.is_some());
        let stride = openings.map_or(usize::MAX, |_| STRIDE);
        while !bytes.is_empty() {
            if let Some(openings) = openings.filter(|_| Some(state) == idle) {
                // An opening may start near the end, and go on in the next packet.
                let tail = bytes.len().saturating_sub(openings.max_needle_len());
                let found = openings.find(bytes, (0..bytes.len()).into());
                bytes = &bytes[found.map_or(tail, |found| found.start.min(tail))..];
            }
            let (next, rest) = bytes.split_at(stride.min(bytes.len()));
            state = next.iter().fold(state, |state, &byte| step(state, byte));
            bytes = rest;
        }
        state
    }
}

/// How far each automaton has come in one text. The default is its start.
#[derive(Default)]
pub(crate) struct Scan {
    literals: Option<LiteralState>,
    regexes: Vec<StateID>,
}

impl Scan {
    pub fn memory(&self) -> usize {
        self.regexes.capacity() * size_of::<StateID>()
    }
}

impl Patterns {
    pub fn new(patterns: &[Pattern]) -> Result<Self, Error> {
        let (mut literals, mut indexes, mut regexes) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pattern) in patterns.iter().enumerate() {
            match pattern {
                Pattern::Literal(bytes) if !bytes.is_empty() => {
                    literals.push(&bytes[..]);
                    indexes.push(index);
                }
                Pattern::Regex(text) if !text.is_empty() => regexes.push((&text[..], index)),
                _ => return Err(Error::Empty),
            }
        }
        let literal_bytes: usize = literals.iter().map(|literal| literal.len()).sum();
        if literal_bytes > MAX_LITERAL_BYTES || regexes.len() > MAX_REGEXES {
            return Err(Error::TooMany);
        }
        let mut compiled = Self::default();
        if !literals.is_empty() {
            let mut openings = None;
            let automaton = if literal_bytes <= TABLE_LITERALS {
                openings =
                    Prefilter::new(MatchKind::LeftmostFirst, &literals).filter(Prefilter::is_fast);
                let table = dfa::Builder::new().prefilter(false).build(literals);
                table.map(LiteralSet::Table)
            } else {
                let trie = contiguous::Builder::new().prefilter(false).build(literals);
                trie.map(LiteralSet::Trie)
            };
            let automaton = automaton.map_err(|_| Error::TooMany)?;
            compiled.literals = Some(Group {
                automaton,
                indexes,
                openings,
            });
        }
        for group in regexes.chunks(GROUP) {
            compiled.add_regexes(group)?;
        }
        Ok(compiled)
    }

    /// Expressions can multiply each other's states, so a group that fails is halved.
    fn add_regexes(&mut self, group: &[(&str, usize)]) -> Result<(), Error> {
        let (texts, indexes): (Vec<_>, _) = group.iter().copied().unzip();
        let config = dense::Config::new()
            .match_kind(MatchKind::All)
            .start_kind(StartKind::Unanchored)
            .accelerate(false)
            .dfa_size_limit(Some(AUTOMATON_BYTES))
            .determinize_size_limit(Some(AUTOMATON_BYTES));
        let nfa = thompson::Config::new().utf8(false);
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        let built = dense::Builder::new()
            .configure(config)
            .syntax(syntax)
            .thompson(nfa.nfa_size_limit(Some(AUTOMATON_BYTES)))
            .build_many(&texts);
        match (built, group) {
            (Ok(automaton), _) => {
                let parsed = syntax::parse_many_with(&texts, &syntax).ok();
                let openings =
                    parsed.and_then(|parsed| Prefilter::from_hirs_prefix(MatchKind::All, &parsed));
                let openings = openings.filter(Prefilter::is_fast);
                self.regexes.push(Group {
                    automaton,
                    indexes,
                    openings,
                });
            }
            (Err(error), [(text, _)]) => {
                let mut cause: &dyn std::error::Error = &error;
                while let Some(source) = cause.source() {
                    cause = source;
                }
                let (pattern, reason) = (text.to_string(), cause.to_string());
                return Err(Error::Regex { pattern, reason });
            }
            (Err(_), _) => {
                let (first, second) = group.split_at(group.len() / 2);
                self.add_regexes(first)?;
                self.add_regexes(second)?;
            }
        }
        Ok(())
    }

    /// Reads the next bytes of a text, and adds to the sorted set of patterns `found`.
    pub fn scan(&self, scan: &mut Scan, bytes: &[u8], found: &mut Vec<usize>) {
        if let Some(group) = &self.literals {
            scan.literals = match &group.automaton {
                LiteralSet::Table(table) => group.scan(table, scan.literals, bytes, found),
                LiteralSet::Trie(trie) => group.scan(trie, scan.literals, bytes, found),
            };
        }
        if scan.regexes.is_empty() {
            let start = |group: &Group<dense::DFA<_>>| {
                let state = group.automaton.start_state(&start::Config::new());
                state.expect("the automaton was built with unanchored starts")
            };
            scan.regexes.extend(self.regexes.iter().map(start));
        }
        for (group, saved) in self.regexes.iter().zip(&mut scan.regexes) {
            let idle = group
                .automaton
                .universal_start_state(regex_automata::Anchored::No);
            *saved = group.walk(*saved, idle, bytes, |state, byte| {
                let state = group.automaton.next_state(state, byte);
                if group.automaton.is_special_state(state) {
                    group.note_matches(state, found);
                }
                state
            });
        }
    }

    /// Ends a text. An expression's match shows one byte late, so the last shows only now.
    pub fn end(&self, scan: &mut Scan, found: &mut Vec<usize>) {
        scan.literals = None;
        for (group, state) in self.regexes.iter().zip(scan.regexes.drain(..)) {
            group.note_matches(group.automaton.next_eoi_state(state), found);
        }
    }
}

impl Group<dense::DFA<Vec<u32>>> {
    #[cold]
    fn note_matches(&self, state: StateID, found: &mut Vec<usize>) {
        if self.automaton.is_match_state(state) {
            for index in 0..self.automaton.match_len(state) {
                let own = self.automaton.match_pattern(state, index);
                note(found, self.indexes[own.as_usize()]);
            }
        }
    }
}

impl Group<LiteralSet> {
    fn scan(
        &self,
        automaton: &impl Literals,
        state: Option<LiteralState>,
        bytes: &[u8],
        found: &mut Vec<usize>,
    ) -> Option<LiteralState> {
        let idle = automaton.start_state(Anchored::No).ok();
        Some(self.walk(state.or(idle)?, idle, bytes, |state, byte| {
            let state = automaton.next_state(Anchored::No, state, byte);
            if automaton.is_special(state) && automaton.is_match(state) {
                for index in 0..automaton.match_len(state) {
                    note(
                        found,
                        self.indexes[automaton.match_pattern(state, index).as_usize()],
                    );
                }
            }
            state
        }))
    }
}

fn note(found: &mut Vec<usize>, index: usize) {
    if let Err(place) = found.binary_search(&index) {
        found.insert(place, index);
    }
}
