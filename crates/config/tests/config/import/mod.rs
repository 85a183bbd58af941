//! Other shapers' files, imported and then loaded.

mod first_match;
mod kernel;
mod libreqos;
mod shell;
mod tc;

use fairwire_config::import::{self, Imported, TcOptions};
use fairwire_config::{Diagnostic, Error, Source};

fn source(text: &str) -> Source {
    Source::new("input", text.into()).unwrap()
}

fn try_script(text: &str, options: &TcOptions) -> Result<Imported, Error> {
    import::tc(&source(text), options)
}

#[track_caller]
fn script(text: &str) -> Imported {
    try_script(text, &TcOptions::default()).unwrap_or_else(|error| panic!("{text}\n{error}"))
}

/// Asserts the line of a refusal and some of its words, and returns its column.
#[track_caller]
fn assert_refused(result: Result<Imported, Error>, line: usize, words: &str) -> usize {
    match result {
        Err(Error::Invalid(Diagnostic {
            place: Some(place),
            message,
            ..
        })) if place.line == line && message.contains(words) => place.column,
        other => panic!("expected `{words}` on line {line}: {other:?}"),
    }
}

/// The line of the note that holds `words`.
fn noted(imported: &Imported, words: &str) -> Option<usize> {
    let note = imported
        .notes
        .iter()
        .find(|note| note.message.contains(words))?;
    Some(note.place.as_ref().map_or(0, |place| place.line))
}
