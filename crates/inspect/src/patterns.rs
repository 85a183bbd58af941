//! The user's patterns as automata, whose whole state between two packets is a few numbers.

use aho_corasick::automaton::{Automaton as Literals, StateID as LiteralState};
use aho_corasick::{Anchored, dfa, nfa::contiguous};
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{primitives::StateID, start, syntax};
use regex_automata::{MatchKind, nfa::thompson};

/// Up to this many bytes of literals get a table, which is faster and far larger than a trie.
const TABLE_LITERALS: usize = 16 << 10;
const MAX_LITERAL_BYTES: usize = 16 << 20;
const MAX_REGEXES: usize = 1024;
/// Expressions share an automaton, up to this many and this size.
const GROUP: usize = 32;
const AUTOMATON_BYTES: usize = 2 << 20;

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
            let automaton = if literal_bytes <= TABLE_LITERALS {
                let table = dfa::Builder::new().prefilter(false).build(literals);
                table.map(LiteralSet::Table)
            } else {
                let trie = contiguous::Builder::new().prefilter(false).build(literals);
                trie.map(LiteralSet::Trie)
            };
            let automaton = automaton.map_err(|_| Error::TooMany)?;
            compiled.literals = Some(Group { automaton, indexes });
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
        let built = dense::Builder::new()
            .configure(config)
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(nfa.nfa_size_limit(Some(AUTOMATON_BYTES)))
            .build_many(&texts);
        match (built, group) {
            (Ok(automaton), _) => self.regexes.push(Group { automaton, indexes }),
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
        if let Some(Group { automaton, indexes }) = &self.literals {
            let (state, note) = (scan.literals, |own: usize| note(found, indexes[own]));
            scan.literals = match automaton {
                LiteralSet::Table(table) => scan_literals(table, state, bytes, note),
                LiteralSet::Trie(trie) => scan_literals(trie, state, bytes, note),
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
            let mut state = *saved;
            for &byte in bytes {
                state = group.automaton.next_state(state, byte);
                if group.automaton.is_special_state(state) {
                    group.note_matches(state, found);
                }
            }
            *saved = state;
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

fn scan_literals(
    automaton: &impl Literals,
    state: Option<LiteralState>,
    bytes: &[u8],
    mut note: impl FnMut(usize),
) -> Option<LiteralState> {
    let mut state = state.or_else(|| automaton.start_state(Anchored::No).ok())?;
    for &byte in bytes {
        state = automaton.next_state(Anchored::No, state, byte);
        if automaton.is_special(state) && automaton.is_match(state) {
            for index in 0..automaton.match_len(state) {
                note(automaton.match_pattern(state, index).as_usize());
            }
        }
    }
    Some(state)
}

fn note(found: &mut Vec<usize>, index: usize) {
    if let Err(place) = found.binary_search(&index) {
        found.insert(place, index);
    }
}
