//! Works out which programs a shell script would start, and starts none.
//!
//! `grammar`, `simple` and `word` read one command at a time into `syntax`. `flow` follows branches
//! and loops, `expand` works out its words, and `builtins` stands in for the commands that only
//! compute. What depends on the machine, such as another program's output, is carried along as a
//! doubt, and matters only if it reaches a command that the caller cares about.

mod arithmetic;
mod builtins;
mod cursor;
mod expand;
mod flow;
mod grammar;
mod pattern;
mod simple;
mod syntax;
mod test;
mod text;
mod value;
mod word;

use std::collections::HashMap;
use std::rc::Rc;

pub(super) use arithmetic::integer;
pub(super) use value::Field;

use super::notes::Notes;
use crate::source::Problem;
use cursor::Cursor;
use syntax::Command;
use value::Variables;

/// Loops may do this much work, in bytes of text, beyond what the script's own length allows.
const WORK: usize = 64 << 20;
const WORK_PER_BYTE: usize = 64;
/// A loop that gets somewhere may go on: each program that succeeds pays for this much, up to a
/// number of them.
const REFUND: usize = 8 << 10;
const REFUNDS: usize = 500_000;
/// The bytes that may go into variables and pipes, which nothing pays back.
const ROOM: usize = 256 << 20;
/// What a command or a word costs beside its bytes.
const STEP: usize = 24;
const MAX_DEPTH: usize = 128;

/// Whether a command succeeds. `None` if only running it would tell.
pub(super) type Status = Option<bool>;

/// A program that the script starts.
pub(super) struct Call<'a> {
    /// Its name and arguments. There is at least one.
    pub fields: &'a [Field],
    /// The lines of its standard input, if the script gives them.
    pub input: Option<&'a [Field]>,
    /// A command whose unknown outcome decides whether it is started.
    pub unsure: Option<u32>,
}

type Programs<'a> = dyn FnMut(Call<'_>, &mut Notes) -> Result<Status, Problem> + 'a;

/// Passes each program that `text` starts to `programs`. Returns where it exits, if it does.
pub(super) fn follow(
    text: &str,
    arguments: &[String],
    settings: &[(String, String)],
    notes: &mut Notes,
    programs: &mut Programs<'_>,
) -> Result<Option<u32>, Problem> {
    let mut shell = Shell {
        programs,
        notes,
        variables: Variables::new(settings),
        functions: HashMap::new(),
        arguments: arguments.iter().map(|text| Field::new(0, text)).collect(),
        input: None,
        output: None,
        unsure: None,
        status: Some(true),
        at: 0,
        depth: 0,
        refunds: REFUNDS,
        room: ROOM + text.len(),
        work: WORK + WORK_PER_BYTE * text.len(),
    };
    match shell.script(Cursor::new(text, None)) {
        Ok(_) => Ok(None),
        Err(Jump::Refused(problem)) => Err(problem),
        Err(_) => Ok(Some(shell.at)),
    }
}

/// Why a command does not lead to the next.
enum Jump {
    Break,
    Continue,
    Return(Status),
    Exit(Status),
    Refused(Problem),
}

impl From<Problem> for Jump {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

type Outcome<T = Status> = Result<T, Jump>;

struct Shell<'a> {
    programs: &'a mut Programs<'a>,
    notes: &'a mut Notes,
    variables: Variables,
    functions: HashMap<String, Rc<Command>>,
    arguments: Vec<Field>,
    /// What a pipe brings, and what a pipe or a substitution has collected.
    input: Option<Vec<Field>>,
    output: Option<Vec<Field>>,
    unsure: Option<u32>,
    /// Of the latest command.
    status: Status,
    at: u32,
    depth: usize,
    work: usize,
    refunds: usize,
    room: usize,
}

impl Shell<'_> {
    fn script(&mut self, mut cursor: Cursor<'_>) -> Outcome {
        while let Some(command) = cursor.next_command()? {
            self.run(&command)?;
        }
        Ok(self.status)
    }

    fn run(&mut self, command: &Command) -> Outcome {
        self.spend(STEP)?;
        self.status = self.deeper(|shell| shell.dispatch(command))?;
        Ok(self.status)
    }

    fn deeper<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth == MAX_DEPTH {
            let message = format!("commands and functions nest more than {MAX_DEPTH} deep");
            return Err(Problem::new(self.at, message).into());
        }
        self.depth += 1;
        let outcome = run(self);
        self.depth -= 1;
        outcome
    }

    fn refund(&mut self) {
        if self.refunds > 0 && self.work < WORK {
            self.refunds -= 1;
            self.work += REFUND;
        }
    }

    /// Pays for a value that stays in memory.
    fn keep(&mut self, value: &Field) -> Result<(), Problem> {
        let bytes = value.known.len() + STEP;
        self.room = self.room.saturating_sub(bytes);
        self.spend(if self.room == 0 { usize::MAX } else { bytes })
    }

    fn spend(&mut self, work: usize) -> Result<(), Problem> {
        self.work = self.work.checked_sub(work).ok_or_else(|| {
            let message = "the script's loops go on too long: import a list of its tc commands";
            Problem::new(self.at, message)
        })?;
        Ok(())
    }
}
