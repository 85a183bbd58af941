//! Simple commands: functions, the shell's own, and the programs that only compute.

use std::mem::{replace, take};

use super::cursor::Cursor;
use super::simple::DECLARERS;
use super::syntax::{Command, Part, Simple};
use super::value::{Field, Key};
use super::{Call, Jump, Outcome, Shell, test, text};

/// Programs that start the one that follows their options.
const WRAPPERS: [&str; 8] = [
    "sudo", "doas", "exec", "env", "time", "nohup", "busybox", "command",
];

impl Shell<'_> {
    pub(super) fn simple(&mut self, simple: &Simple) -> Outcome {
        self.at = simple.at;
        let fields = self.fields(&simple.words)?;
        let name = fields.first().map_or("", |field| &field.known);
        let is_declarer = DECLARERS.contains(&name);
        let is_local = is_declarer && !matches!(name, "export" | "readonly");
        if is_declarer {
            self.declare(simple, &fields[1..], is_local);
        }
        if fields.is_empty() || is_declarer {
            for assignment in &simple.assignments {
                self.perform(assignment, is_local)?;
            }
            let words = simple
                .assignments
                .iter()
                .flat_map(|assignment| &assignment.words);
            let mut parts = words.flat_map(|word| &word.parts);
            let has_output = parts.any(|(part, _)| matches!(part, Part::Output(_)));
            return Ok(if has_output { self.status } else { Some(true) });
        }
        if let Some(lines) = &simple.input {
            let lines = lines.iter().map(|line| self.joined(line));
            self.input = Some(lines.collect::<Outcome<_>>()?);
        }
        // Assignments before a command hold only for it.
        self.variables.enter(false);
        let outer = simple.is_redirected.then(|| self.output.take());
        let mut assignments = simple.assignments.iter();
        let outcome = (assignments.try_for_each(|assignment| self.perform(assignment, true)))
            .and_then(|()| self.start(&fields));
        self.variables.leave();
        self.output = outer.unwrap_or_else(|| self.output.take());
        self.input.take_if(|_| simple.input.is_some());
        outcome
    }

    fn declare(&mut self, simple: &Simple, fields: &[Field], is_local: bool) {
        let texts = fields.iter().map(|field| &field.known);
        let (options, names): (Vec<_>, Vec<_>) = texts.partition(|text| text.starts_with('-'));
        if options.iter().any(|option| option.contains('A')) {
            let assigned = simple.assignments.iter().map(|assignment| &assignment.name);
            let names = names.iter().copied().chain(assigned);
            self.variables.associative.extend(names.cloned());
        }
        for name in names.into_iter().filter(|_| is_local) {
            self.variables.make_local(name);
        }
    }

    fn start(&mut self, fields: &[Field]) -> Outcome {
        if let Some(body) = self.functions.get(&fields[0].known).cloned() {
            return self.call(&body, &fields[1..]);
        }
        let fields = unwrapped(fields);
        let Some((first, rest)) = fields.split_first() else {
            return Ok(Some(true));
        };
        let words: Vec<&str> = rest.iter().map(|field| field.known.as_str()).collect();
        let status = || {
            rest.first()
                .map_or(self.status, |code| Some(code.text()? == "0"))
        };
        match (
            first.known.rsplit('/').next().unwrap_or_default(),
            &words[..],
        ) {
            (":" | "true" | "trap", _) => {}
            ("false", _) => return Ok(Some(false)),
            ("break", [] | ["1"]) => return Err(Jump::Break),
            ("continue", [] | ["1"]) => return Err(Jump::Continue),
            ("break" | "continue", _) => self.unsure = self.unsure.or(Some(self.at)),
            ("return", _) => return Err(Jump::Return(status())),
            ("exit", _) => return Err(Jump::Exit(status())),
            ("test" | "[", _) => {
                let operands = &rest[..rest.len() - usize::from(words.last() == Some(&"]"))];
                return Ok(self.test(operands, false));
            }
            ("set", ["--", ..]) => self.arguments = rest[1..].to_vec(),
            ("set", [first, ..]) if !first.starts_with(['-', '+']) => {
                self.arguments = rest.to_vec()
            }
            ("set", _) => {}
            ("shift", _) => {
                let count = words
                    .first()
                    .and_then(|count| count.parse().ok())
                    .unwrap_or(1);
                self.spend(self.arguments.len())?;
                self.arguments.drain(..self.arguments.len().min(count));
            }
            ("unset", _) => (words.iter()).for_each(|name| self.variables.change(name).0.clear()),
            ("let", _) => rest
                .iter()
                .try_for_each(|field| self.calculate(field).map(drop))?,
            ("getopts", [options, name]) => return self.next_option(options, name),
            ("read" | "mapfile" | "readarray", _) => {
                words.iter().try_for_each(|name| self.forget(name))?;
                return Ok(None);
            }
            ("." | "source", _) => {
                self.variables.are_open = true;
                let note = "this file is not read: add any tc commands in it to the script";
                self.notes.say(self.at, note);
            }
            ("eval", _) => return self.evaluate(rest),
            ("sh" | "bash", ["-c", _]) => return self.subshell(|shell| shell.evaluate(&rest[1..])),
            ("cat", [] | ["-"]) if self.input.is_some() => {
                self.input
                    .take()
                    .into_iter()
                    .flatten()
                    .try_for_each(|line| self.print(line))?;
            }
            // Without options or fractions, bc agrees with expr.
            ("bc", []) if self.input.is_some() => {
                let pieces = self.input.take().unwrap_or_default();
                let value = self.compute("expr", &pieces)?;
                self.print(value)?;
            }
            ("which", [.., program]) | ("command" | "type", ["-v" | "-p" | "-P", program]) => {
                self.print(Field::new(self.at, *program))?;
            }
            ("printf", ["-v", name, ..]) => {
                let value = self.compute("printf", &rest[2..])?;
                self.assign(name, value)?;
            }
            (name @ ("echo" | "printf" | "seq" | "expr"), _) => {
                let value = self.compute(name, rest)?;
                self.print(value)?;
            }
            _ => return self.program(fields),
        }
        Ok(Some(true))
    }

    pub(super) fn test(&mut self, operands: &[Field], has_patterns: bool) -> super::Status {
        operands
            .iter()
            .for_each(|operand| operand.note_if_unset(self.notes));
        test::test(operands, has_patterns)
    }

    fn call(&mut self, body: &Command, arguments: &[Field]) -> Outcome {
        let outer = replace(&mut self.arguments, arguments.to_vec());
        let outcome = self.run(body);
        self.arguments = outer;
        match outcome {
            Err(Jump::Return(status)) => Ok(status),
            outcome => outcome,
        }
    }

    fn program(&mut self, fields: &[Field]) -> Outcome {
        let input = self.input.take().map(|pieces| Field::lines(&pieces));
        let call = Call {
            fields,
            input: input.as_deref(),
            unsure: self.unsure,
        };
        let status = (self.programs)(call, self.notes)?;
        if status == Some(true) {
            self.refund();
        }
        self.print(Field::open(self.at))?;
        Ok(status)
    }

    fn print(&mut self, mut piece: Field) -> Outcome<()> {
        if self.output.is_some() {
            self.keep(&piece)?;
        }
        if self.unsure.is_some() {
            piece.share_doubt(&Field::open(0));
        }
        self.output
            .iter_mut()
            .for_each(|output| output.push(take(&mut piece)));
        Ok(())
    }

    /// The output of `echo`, `printf`, `seq` or `expr`.
    fn compute(&mut self, name: &str, arguments: &[Field]) -> Outcome<Field> {
        let words: Vec<&str> = arguments.iter().map(|field| field.known.as_str()).collect();
        let numbers: Option<Vec<i64>> = words.iter().map(|word| word.parse().ok()).collect();
        let text = match (name, &words[..], numbers.as_deref()) {
            ("echo", ..) => Some(text::echo(&words)),
            ("printf", [format, rest @ ..], _) => {
                self.spend(format.len().saturating_mul(rest.len()))?;
                text::printf(format, rest)
            }
            ("seq", _, Some(&[last])) => Some(self.seq(1, 1, last)?),
            ("seq", _, Some(&[first, last])) => Some(self.seq(first, 1, last)?),
            ("seq", _, Some(&[first, step, last])) if step != 0 => {
                Some(self.seq(first, step, last)?)
            }
            // Unlike the shell, expr knows no variables and no octal.
            ("expr", ..) if is_plain_arithmetic(&words.join(" ")) => {
                let result = self.calculate(&Field::new(0, words.join(" ")))?;
                result.text().map(|text| format!("{text}\n"))
            }
            _ => None,
        };
        let mut value = Field::new(self.at, text.as_deref().unwrap_or_default());
        arguments
            .iter()
            .for_each(|argument| value.share_doubt(argument));
        if text.is_none() && value.doubt.is_none() {
            value.share_doubt(&Field::open(0));
        }
        Ok(value)
    }

    fn seq(&mut self, first: i64, step: i64, last: i64) -> Outcome<String> {
        let numbers = self.sequence(first, step, last)?;
        Ok(numbers.map(|number| format!("{number}\n")).collect())
    }

    fn evaluate(&mut self, arguments: &[Field]) -> Outcome {
        let mut script = Field::new(self.at, "");
        for argument in arguments {
            script.append(argument);
            script.known.push(' ');
        }
        self.spend(script.known.len() * 8)?;
        if script.text().is_none() {
            // What is known of it may still be tc's.
            let words = script.known.split_whitespace().map(|word| Field {
                known: word.into(),
                at: script.at,
                doubt: script.doubt.clone(),
            });
            let fields: Vec<Field> = words.chain([Field::open(self.at)]).collect();
            return self.program(&fields);
        }
        self.script(Cursor::new(&script.known, Some(self.at)))
    }

    /// `getopts`, for options that are not run together.
    fn next_option(&mut self, options: &str, name: &str) -> Outcome {
        let index = self
            .variables
            .get("OPTIND", &Key::Index(0))
            .known
            .parse()
            .unwrap_or(1);
        let mut index = usize::clamp(index, 1, self.arguments.len() + 1);
        let argument = self
            .arguments
            .get(index - 1)
            .map_or("", |field| &field.known);
        let option = argument
            .strip_prefix('-')
            .and_then(|rest| rest.split_at_checked(1));
        let Some((letter, attached)) = option.filter(|(letter, _)| *letter != "-") else {
            self.assign("OPTIND", Field::new(0, index.to_string()))?;
            return Ok(Some(false));
        };
        let mut value = Field::new(0, attached);
        if options.contains(&format!("{letter}:")) && attached.is_empty() {
            value = self.arguments.get(index).cloned().unwrap_or_default();
            index += 1;
        }
        let letter = Field::new(
            0,
            if options.contains(letter) {
                letter
            } else {
                "?"
            },
        );
        self.assign(name, letter)?;
        self.assign("OPTARG", value)?;
        self.assign("OPTIND", Field::new(0, (index + 1).to_string()))?;
        Ok(Some(true))
    }
}

/// The command proper, without `sudo`, `ip netns exec NAME` or a variable that is not set.
fn unwrapped(mut fields: &[Field]) -> &[Field] {
    loop {
        let text = |index: usize| fields.get(index).map_or("", |field| field.known.as_str());
        let name = text(0).rsplit('/').next().unwrap_or_default();
        let skip = match fields.first() {
            None => return fields,
            Some(first) if first.is_nothing() => 1,
            _ if name == "command" && text(1).starts_with('-') => return fields,
            _ if WRAPPERS.contains(&name) => {
                let is_option = |field: &&Field| field.known.starts_with('-');
                1 + fields[1..].iter().take_while(is_option).count()
            }
            _ if [name, text(1), text(2)] == ["ip", "netns", "exec"] => fields.len().min(4),
            _ => return fields,
        };
        fields = &fields[skip..];
    }
}

fn is_plain_arithmetic(text: &str) -> bool {
    let is_sign = |c: char| "+-*/%()".contains(c) || c.is_whitespace();
    let is_decimal = |word: &str| {
        word == "0" || !word.starts_with('0') && word.bytes().all(|byte| byte.is_ascii_digit())
    };
    text.split(is_sign).all(is_decimal)
}
