//! Cuts a file's tokens between classes, into short TOML documents.
//!
//! A parsed tree takes many times the memory of its text. Parsed a batch at a time, it stays in the
//! processor's cache however many classes there are.

use toml_parser::Source;
use toml_parser::lexer::TokenKind::{
    Comma, Comment, Equals, LeftCurlyBracket, LeftSquareBracket, Newline, RightCurlyBracket,
    RightSquareBracket, Whitespace,
};
use toml_parser::lexer::{Token, TokenKind};

use crate::source::Problem;

/// A batch ends at the first class after this many tokens.
const BATCH_TOKENS: usize = 256;
/// One class is parsed whole, and a token takes many times the memory of its text. This is enough
/// for a list of as many addresses as there may be rules.
const MAX_TOKENS: usize = 1 << 25;

/// Calls `read` with each batch.
///
/// Classes come as `[[class]]` tables, or in one list `class = [...]` as some programs write them.
/// A cut in such a list closes it, and the next batch opens it again.
pub(crate) fn for_each(
    text: &str,
    mut read: impl FnMut(&[Token]) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut tokens = Vec::new();
    // The first tokens of the statement at hand, and where it starts in the batch.
    let (mut opening, mut statement) = (Vec::new(), 0);
    let (mut depth, mut past_first_table) = (0_usize, false);
    for token in Source::new(text).lex() {
        if tokens.len() == MAX_TOKENS {
            let message = format!(
                "one table runs to more than {MAX_TOKENS} words, marks and line breaks: split it into several classes"
            );
            return Err(Problem::new(token.span().start() as u32, message));
        }
        tokens.push(token);
        match token.kind() {
            Whitespace | Comment => continue,
            Newline if depth == 0 => {
                opening.clear();
                statement = tokens.len();
                continue;
            }
            LeftSquareBracket | LeftCurlyBracket => depth += 1,
            RightSquareBracket | RightCurlyBracket => depth = depth.saturating_sub(1),
            Comma
                if depth == 1
                    && !past_first_table
                    && tokens.len() >= BATCH_TOKENS
                    && reads(text, &opening, LIST) =>
            {
                tokens.extend(Source::new("]").lex().next());
                read(&tokens)?;
                tokens.clear();
                tokens.extend(&opening[..LIST.len()]);
                statement = 0;
            }
            _ => {}
        }
        if opening.len() < HEADER.len() {
            opening.push(token);
            past_first_table |= opening[0].kind() == LeftSquareBracket;
            if statement >= BATCH_TOKENS && reads(text, &opening, HEADER) {
                read(&tokens[..statement])?;
                tokens.drain(..std::mem::take(&mut statement));
            }
        }
    }
    read(&tokens)
}

/// The kinds of token that a statement starts with. `None` is the key `class`.
type Pattern = &'static [Option<TokenKind>];

const LIST: Pattern = &[None, Some(Equals), Some(LeftSquareBracket)];
const HEADER: Pattern = &[
    Some(LeftSquareBracket),
    Some(LeftSquareBracket),
    None,
    Some(RightSquareBracket),
];

fn reads(text: &str, opening: &[Token], pattern: Pattern) -> bool {
    let fits = |(token, kind): (&Token, &Option<TokenKind>)| match kind {
        Some(kind) => token.kind() == *kind,
        None => text[token.span().start()..token.span().end()]
            .trim_matches(['"', '\''])
            .eq_ignore_ascii_case("class"),
    };
    opening.len() >= pattern.len() && opening.iter().zip(pattern).all(fits)
}
