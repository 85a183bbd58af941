//! Reads lists of commands, and the compound commands that hold them.

use super::cursor::{Cursor, ends_a_word, is_blank};
use super::syntax::{Command, Simple, Word, name_length};
use super::word::Context;
use crate::source::Problem;

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

impl Cursor<'_> {
    /// The script's next command, if it has one.
    pub fn next_command(&mut self) -> Result<Option<Command>, Problem> {
        match self.listed()? {
            None if !self.rest().is_empty() => Err(self.unexpected("a command")),
            command => Ok(command),
        }
    }

    /// All that is left.
    pub fn script(&mut self) -> Result<Command, Problem> {
        let commands = std::iter::from_fn(|| self.next_command().transpose());
        commands.collect::<Result<_, _>>().map(Command::List)
    }

    /// Commands up to `closer`, which it passes.
    pub fn list_until(&mut self, closer: &str) -> Result<Command, Problem> {
        let list = self.list()?;
        self.expect(closer)?;
        Ok(list)
    }

    fn list(&mut self) -> Result<Command, Problem> {
        let commands = std::iter::from_fn(|| self.listed().transpose());
        commands.collect::<Result<_, _>>().map(Command::List)
    }

    /// The next command of a list, with what separates it from the one after.
    fn listed(&mut self) -> Result<Option<Command>, Problem> {
        self.breaks();
        if self.rest().is_empty()
            || self.rest().starts_with([')', ';'])
            || CLOSERS.iter().any(|closer| self.is_at(closer))
        {
            return Ok(None);
        }
        let (first, mut rest) = (self.pipeline()?, Vec::new());
        while let Some(operator) = ["&&", "||"].into_iter().find(|text| self.eat(text)) {
            self.breaks();
            rest.push((operator == "&&", self.pipeline()?));
        }
        if !self.rest().starts_with(";;") && !self.eat(";") {
            self.eat("&");
        }
        Ok(Some(match rest.is_empty() {
            true => first,
            false => Command::Chain(first.into(), rest),
        }))
    }

    fn pipeline(&mut self) -> Result<Command, Problem> {
        let is_negated = self.eat_keyword("!");
        let mut commands = vec![self.nested(Self::command)?];
        while !self.rest().starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.breaks();
            commands.push(self.nested(Self::command)?);
        }
        let command = match commands.len() {
            1 => commands.remove(0),
            _ => Command::Pipeline(commands),
        };
        Ok(if is_negated {
            Command::Not(command.into())
        } else {
            command
        })
    }

    fn command(&mut self) -> Result<Command, Problem> {
        self.blanks();
        let Some(command) = self.compound()? else {
            return self.simple().map(Command::Simple);
        };
        self.blanks();
        while self.redirection(&mut Simple::default())? {
            self.blanks();
        }
        Ok(command)
    }

    fn compound(&mut self) -> Result<Option<Command>, Problem> {
        let command = if self.eat("((") {
            Command::Arithmetic(self.double_parentheses()?.word(Context::Document)?)
        } else if self.eat("(") {
            Command::Subshell(self.list_until(")")?.into())
        } else if self.eat_keyword("{") {
            self.list_until("}")?
        } else if self.eat_keyword("[[") {
            self.test()?
        } else if self.eat_keyword("if") {
            self.branches()?
        } else if self.eat_keyword("case") {
            self.case()?
        } else if self.eat_keyword("for") {
            self.for_loop()?
        } else if let Some(keyword) = ["while", "until"].into_iter().find(|k| self.eat_keyword(k)) {
            let condition = Box::new(self.list_until("do")?);
            Command::While {
                condition: if keyword == "until" {
                    Command::Not(condition).into()
                } else {
                    condition
                },
                body: self.list_until("done")?.into(),
                step: None,
            }
        } else {
            return self.function();
        };
        Ok(Some(command))
    }

    fn function(&mut self) -> Result<Option<Command>, Problem> {
        let has_keyword = self.eat_keyword("function");
        self.blanks();
        let rest = self.rest();
        let length = rest
            .find(|c| ends_a_word(c) || c == '=' || c == '$')
            .unwrap_or(rest.len());
        let after = rest[length..]
            .trim_start_matches(is_blank)
            .strip_prefix('(');
        let after = after.and_then(|after| after.trim_start_matches(is_blank).strip_prefix(')'));
        if after.is_none() && !has_keyword {
            return Ok(None);
        }
        self.take(after.map_or(length, |after| rest.len() - after.len()));
        self.breaks();
        let body = self.nested(Self::command)?;
        Ok(Some(Command::Function(rest[..length].into(), body.into())))
    }

    fn test(&mut self) -> Result<Command, Problem> {
        let mut words = Vec::new();
        loop {
            self.breaks();
            let operator = self
                .rest()
                .find(|c: char| !ends_a_word(c) || c.is_whitespace());
            match operator {
                _ if self.eat_keyword("]]") => return Ok(Command::Test(words)),
                None => return Err(self.unexpected("`]]`")),
                Some(0) => words.push(self.word(Context::Command)?),
                Some(length) => words.push(self.quoted(length)),
            }
        }
    }

    fn branches(&mut self) -> Result<Command, Problem> {
        let mut branches = vec![(self.list_until("then")?, self.list()?)];
        while self.eat_keyword("elif") {
            branches.push((self.list_until("then")?, self.list()?));
        }
        if self.eat_keyword("else") {
            branches.push((Command::List(Vec::new()), self.list()?));
        }
        self.expect("fi")?;
        Ok(Command::If(branches))
    }

    fn case(&mut self) -> Result<Command, Problem> {
        let (subject, mut arms) = (self.needed_word()?, Vec::new());
        self.expect("in")?;
        loop {
            self.breaks();
            if self.eat_keyword("esac") {
                return Ok(Command::Case(subject, arms));
            }
            self.eat("(");
            let mut patterns = vec![self.needed_word()?];
            while self.eat("|") {
                patterns.push(self.needed_word()?);
            }
            self.expect(")")?;
            arms.push((patterns, self.list()?));
            if !self.eat(";;") && !self.is_at("esac") {
                return Err(self.unexpected("`;;` or `esac`"));
            }
        }
    }

    fn for_loop(&mut self) -> Result<Command, Problem> {
        self.blanks();
        if self.eat("((") {
            let mut head = self.double_parentheses()?;
            let (start, condition) = (head.enclosed(';')?, head.enclosed(';')?);
            let repeat = Command::While {
                condition: Command::Arithmetic(condition).into(),
                step: Some(head.word(Context::Document)?),
                body: self.body()?,
            };
            return Ok(Command::List(vec![Command::Arithmetic(start), repeat]));
        }
        let name = self.take(name_length(self.rest())).into();
        self.breaks();
        let words = self.eat_keyword("in").then(|| self.words(Self::blanks));
        Ok(Command::For {
            name,
            words: words.transpose()?,
            body: self.body()?,
        })
    }

    fn body(&mut self) -> Result<Box<Command>, Problem> {
        self.blanks();
        self.eat(";");
        self.expect("do")?;
        self.list_until("done").map(Box::new)
    }

    /// Words with `gaps` between them, up to an operator.
    pub(super) fn words(&mut self, gaps: fn(&mut Self)) -> Result<Vec<Word>, Problem> {
        let mut words = Vec::new();
        gaps(self);
        while !self.peek().is_none_or(ends_a_word) {
            words.push(self.word(Context::Command)?);
            gaps(self);
        }
        Ok(words)
    }

    pub(super) fn needed_word(&mut self) -> Result<Word, Problem> {
        self.blanks();
        if self.peek().is_none_or(ends_a_word) {
            return Err(self.unexpected("a word"));
        }
        let word = self.word(Context::Command);
        self.blanks();
        word
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<(), Problem> {
        self.breaks();
        match self.eat_keyword(text) || text == ")" && self.eat(text) {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{text}`"))),
        }
    }

    pub(super) fn unexpected(&self, wanted: &str) -> Problem {
        self.problem(match self.rest().split_whitespace().next() {
            Some(found) => format!("the shell needs {wanted} here, before `{found}`"),
            None => format!("the script ends where the shell needs {wanted}"),
        })
    }
}
