//! Follows branches, loops and pipes, as far as their conditions are known.

use std::mem::replace;

use super::syntax::{Command, Word};
use super::{Field, Jump, Outcome, Shell};

impl Shell<'_> {
    pub(super) fn dispatch(&mut self, command: &Command) -> Outcome {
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
        self.spend(fields.iter().map(|field| field.known.len() + 1).sum())?;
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

    pub(super) fn subshell(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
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
    pub(super) fn capture(&mut self, command: &Command) -> Outcome<Vec<Field>> {
        let outer = self.output.replace(Vec::new());
        self.status = self.subshell(|shell| shell.run(command))?;
        Ok(replace(&mut self.output, outer).unwrap_or_default())
    }
}
