//! Works out which programs a shell script would start, and starts none.
//!
//! `grammar` and `word` read one command at a time into `syntax`. This module follows its branches
//! and loops, `expand` works out its words, and `builtins` stands in for the commands that only
//! compute. What depends on the machine, such as another program's output, is carried along as a
//! doubt, and matters only if it reaches a command that the caller cares about.

mod arithmetic;
mod builtins;
mod cursor;
mod expand;
mod grammar;
mod pattern;
mod syntax;
mod test;
mod text;
mod value;
mod word;

use std::collections::HashMap;
use std::mem::replace;
use std::rc::Rc;

pub(super) use arithmetic::integer;
pub(super) use value::Field;

use super::notes::Notes;
use crate::source::Problem;
use cursor::Cursor;
use syntax::{Command, Word};
use value::Variables;

/// Loops may do this much work, in bytes of text, beyond what the script's own length allows.
const WORK: usize = 128 << 20;
const WORK_PER_BYTE: usize = 64;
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

    fn dispatch(&mut self, command: &Command) -> Outcome {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::List(commands) => commands.iter().try_fold(Some(true), |_, c| self.run(c)),
            Command::Subshell(command) => self.subshell(|shell| shell.run(command)),
            Command::Pipeline(commands) => self.pipeline(commands),
            Command::Not(command) => Ok(self.run(command)?.map(|status| !status)),
            Command::Chain(first, rest) => self.chain(first, rest),
            Command::If(branches) => self.choose(branches, Self::run),
            Command::Case(subject, arms) => {
                self.at = subject.at;
                let subject = self.joined(subject)?;
                subject.note_if_unset(self.notes);
                self.choose(arms, |shell, patterns| {
                    shell.matches_any(&subject, patterns)
                })
            }
            Command::For { name, words, body } => self.for_loop(name, words.as_deref(), body),
            Command::While {
                condition,
                body,
                step,
            } => self.while_loop(condition, body, step.as_ref()),
            Command::Function(name, body) => {
                self.functions.insert(name.clone(), body.clone());
                Ok(Some(true))
            }
            Command::Arithmetic(word) => {
                self.at = word.at;
                let value = self.arithmetic(word)?;
                Ok(value.text().map(|text| text != "0"))
            }
            Command::Test(words) => {
                self.at = words.first().map_or(self.at, |word| word.at);
                let fields = words.iter().map(|word| self.joined(word));
                let fields = fields.collect::<Outcome<Vec<_>>>()?;
                Ok(self.test(&fields, true))
            }
        }
    }

    fn pipeline(&mut self, commands: &[Command]) -> Outcome {
        let (last, others) = commands.split_last().expect("a pipeline has commands");
        for command in others {
            self.input = Some(self.capture(command)?);
        }
        let status = self.subshell(|shell| shell.run(last));
        self.input = None;
        status
    }

    fn chain(&mut self, first: &Command, rest: &[(bool, Command)]) -> Outcome {
        let mut status = self.run(first)?;
        for (needed, command) in rest {
            status = match status {
                Some(status) if status == *needed => self.run(command)?,
                Some(status) => Some(status),
                None => (self.perhaps(|shell| shell.run(command))?).filter(|own| own != needed),
            };
        }
        Ok(status)
    }

    /// Runs the first branch whose condition holds. From one that may hold on, all are in doubt.
    fn choose<C>(
        &mut self,
        branches: &[(C, Command)],
        holds: impl Fn(&mut Self, &C) -> Outcome,
    ) -> Outcome {
        let mut doubt = None;
        for (condition, branch) in branches {
            let status = holds(self, condition)?;
            match (status, doubt) {
                (Some(false), _) => continue,
                (Some(true), None) => return self.run(branch),
                _ => self.at = *doubt.get_or_insert(self.at),
            }
            self.perhaps(|shell| shell.run(branch))?;
            if status.is_some() {
                break;
            }
        }
        Ok(doubt.is_none().then_some(true))
    }

    fn for_loop(&mut self, name: &str, words: Option<&[Word]>, body: &Command) -> Outcome {
        let fields = match words {
            Some(words) => self.fields(words)?,
            None => self.arguments.clone(),
        };
        let unsure = self.unsure;
        for field in fields {
            if field.is_nothing() {
                field.note_if_unset(self.notes);
                continue;
            }
            if field.text().is_none() {
                self.unsure.get_or_insert(field.at);
            }
            self.assign(name, field)?;
            if !self.round(body)? {
                break;
            }
        }
        self.unsure = unsure;
        Ok(self.status)
    }

    fn while_loop(&mut self, condition: &Command, body: &Command, step: Option<&Word>) -> Outcome {
        let unsure = self.unsure;
        loop {
            match self.run(condition)? {
                Some(false) => break,
                Some(true) => {}
                None => self.unsure = self.unsure.or(Some(self.at)),
            }
            // More rounds in doubt would tell nothing new.
            if !self.round(body)? || self.unsure.is_some() {
                break;
            }
            step.map(|step| self.arithmetic(step)).transpose()?;
        }
        self.unsure = unsure;
        Ok(Some(true))
    }

    /// Runs a loop's body, and says whether to go on.
    fn round(&mut self, body: &Command) -> Outcome<bool> {
        match self.run(body) {
            Ok(_) | Err(Jump::Continue) => Ok(true),
            Err(Jump::Break) => Ok(false),
            Err(Jump::Exit(_) | Jump::Return(_)) if self.unsure.is_some() => Ok(false),
            Err(jump) => Err(jump),
        }
    }

    /// Runs what may or may not run. If it leaves, it is taken for a guard that lets the script pass.
    fn perhaps(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let before = self.unsure;
        self.unsure.get_or_insert(self.at);
        let status = match run(self) {
            Ok(status) => status,
            Err(Jump::Exit(_) | Jump::Return(_)) => None,
            // The rest of the loop stays in doubt.
            Err(Jump::Break | Jump::Continue) => return Ok(None),
            Err(refusal) => return Err(refusal),
        };
        self.unsure = before;
        Ok(status)
    }

    fn subshell(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.variables.enter(true);
        let outcome = run(self);
        self.variables.leave();
        match outcome {
            Ok(status) | Err(Jump::Exit(status) | Jump::Return(status)) => Ok(status),
            Err(Jump::Break | Jump::Continue) => Ok(Some(true)),
            refusal => refusal,
        }
    }

    /// What a command prints.
    fn capture(&mut self, command: &Command) -> Outcome<Vec<Field>> {
        let outer = self.output.replace(Vec::new());
        self.status = self.subshell(|shell| shell.run(command))?;
        Ok(replace(&mut self.output, outer).unwrap_or_default())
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

    fn spend(&mut self, work: usize) -> Result<(), Problem> {
        self.work = self.work.checked_sub(work).ok_or_else(|| {
            let message = "the script's loops go on too long: import a list of its tc commands";
            Problem::new(self.at, message)
        })?;
        Ok(())
    }
}
