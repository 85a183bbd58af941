//! A script's commands and words, as written.

use std::rc::Rc;

pub(super) enum Command {
    Simple(Simple),
    List(Vec<Command>),
    Subshell(Box<Command>),
    Pipeline(Vec<Command>),
    Not(Box<Command>),
    /// Each further command runs if the status so far is the given one: true after `&&`.
    Chain(Box<Command>, Vec<(bool, Command)>),
    /// Conditions with their branches. That of `else` is an empty list.
    If(Vec<(Command, Command)>),
    For {
        name: String,
        /// `None` for the arguments.
        words: Option<Vec<Word>>,
        body: Box<Command>,
    },
    While {
        condition: Box<Command>,
        body: Box<Command>,
        /// The last third of `for ((;;))`.
        step: Option<Word>,
    },
    Case(Word, Vec<(Vec<Word>, Command)>),
    Function(String, Rc<Command>),
    /// `(( ))`.
    Arithmetic(Word),
    /// `[[ ]]`.
    Test(Vec<Word>),
}

#[derive(Default)]
pub(super) struct Simple {
    pub at: u32,
    /// Those before the command's name, and those that it declares.
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    /// The lines of a here-document.
    pub input: Option<Vec<Word>>,
    /// Whether standard output goes elsewhere.
    pub is_redirected: bool,
}

pub(super) struct Assignment {
    pub name: String,
    pub index: Option<Word>,
    pub appends: bool,
    /// Whether the words stand in parentheses. Otherwise there is one.
    pub is_array: bool,
    pub words: Vec<Word>,
}

pub(super) struct Word {
    pub at: u32,
    /// Each with whether it is quoted.
    pub parts: Vec<(Part, bool)>,
}

pub(super) enum Part {
    Text(String),
    Parameter(Box<Parameter>),
    /// `$( )`.
    Output(Box<Command>),
    /// `$(( ))`.
    Arithmetic(Word),
}

#[derive(Default)]
pub(super) struct Parameter {
    /// `#` for the length, or `!`.
    pub prefix: Option<char>,
    pub name: String,
    pub index: Option<Word>,
    /// Such as `:-` and what follows it. Empty for one that is not understood.
    pub operator: Option<(&'static str, Word)>,
}

impl Word {
    /// Its text, if nothing in it is quoted or expanded.
    pub fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [(Part::Text(text), false)] => Some(text),
            _ => None,
        }
    }

    pub fn push(&mut self, text: &str, is_quoted: bool) {
        match self.parts.last_mut() {
            Some((Part::Text(last), quoted)) if *quoted == is_quoted => last.push_str(text),
            _ => self.parts.push((Part::Text(text.into()), is_quoted)),
        }
    }
}

/// How many bytes at the start of `text` can name a variable.
pub(super) fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.bytes().take_while(is_name).count()
}
