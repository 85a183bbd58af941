//! Reads commands.

use super::cursor::{Cursor, ends_a_word, is_blank};
use super::syntax::{Assignment, Command, Part, Simple, Word, name_length};
use super::word::Context;
use crate::source::Problem;

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const REDIRECTIONS: [&str; 12] = [
    "<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", ">|", "<&", "<>", ">", "<",
];
pub(super) const DECLARERS: [&str; 5] = ["local", "export", "readonly", "declare", "typeset"];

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

    fn simple(&mut self) -> Result<Simple, Problem> {
        let (before, mut simple) = (self.rest().len(), Simple::default());
        simple.at = self.at();
        loop {
            self.blanks();
            if self.redirection(&mut simple)? {
                continue;
            }
            if self.peek().is_none_or(ends_a_word) {
                break;
            }
            let name = simple.words.first().map(Word::literal);
            let assigns =
                name.is_none_or(|name| name.is_some_and(|name| DECLARERS.contains(&name)));
            match if assigns { self.assignment()? } else { None } {
                Some(assignment) => simple.assignments.push(assignment),
                None => simple.words.push(self.word(Context::Command)?),
            }
        }
        if self.rest().len() == before || self.peek() == Some('(') {
            return Err(self.unexpected("a word"));
        }
        Ok(simple)
    }

    fn assignment(&mut self) -> Result<Option<Assignment>, Problem> {
        let length = name_length(self.rest());
        let after = &self.rest()[length..];
        let first_word = after.split(char::is_whitespace).next().unwrap_or_default();
        let is_indexed = after.starts_with('[') && first_word.contains("]=");
        if length == 0 || !(is_indexed || after.starts_with('=') || after.starts_with("+=")) {
            return Ok(None);
        }
        let name = self.take(length).into();
        let index = self.eat("[").then(|| self.enclosed(']')).transpose()?;
        let appends = self.eat("+");
        self.eat("=");
        let is_array = self.eat("(");
        let words = match is_array {
            true => self
                .words(Self::breaks)
                .and_then(|words| self.expect(")").and(Ok(words)))?,
            false => vec![self.word(Context::Command)?],
        };
        Ok(Some(Assignment {
            name,
            index,
            appends,
            is_array,
            words,
        }))
    }

    fn redirection(&mut self, simple: &mut Simple) -> Result<bool, Problem> {
        let after = self.rest().trim_start_matches(|c: char| c.is_ascii_digit());
        let Some(operator) = REDIRECTIONS
            .into_iter()
            .find(|text| after.starts_with(text))
        else {
            return Ok(false);
        };
        let descriptor = self.take(self.rest().len() - after.len());
        self.eat(operator);
        // A process in place of a file: `<(command)`.
        if self.eat("(") {
            return self.list_until(")").map(|_| true);
        }
        self.blanks();
        if self.rest().starts_with("<(") || self.rest().starts_with(">(") {
            return Ok(true);
        }
        let target = self.needed_word()?;
        match (operator, &target.parts[..]) {
            ("<<<", _) => simple.input = Some(vec![target]),
            ("<<" | "<<-", [(Part::Text(last), is_quoted)]) => {
                simple.input = Some(self.document(last, *is_quoted));
            }
            ("<<" | "<<-", _) => {
                return Err(Problem::new(
                    target.at,
                    "end a here-document with a plain word",
                ));
            }
            _ => simple.is_redirected |= operator.contains('>') && matches!(descriptor, "" | "1"),
        }
        Ok(true)
    }

    /// Words with `gaps` between them, up to an operator.
    fn words(&mut self, gaps: fn(&mut Self)) -> Result<Vec<Word>, Problem> {
        let mut words = Vec::new();
        gaps(self);
        while !self.peek().is_none_or(ends_a_word) {
            words.push(self.word(Context::Command)?);
            gaps(self);
        }
        Ok(words)
    }

    fn needed_word(&mut self) -> Result<Word, Problem> {
        self.blanks();
        if self.peek().is_none_or(ends_a_word) {
            return Err(self.unexpected("a word"));
        }
        let word = self.word(Context::Command);
        self.blanks();
        word
    }

    fn expect(&mut self, text: &str) -> Result<(), Problem> {
        self.breaks();
        match self.eat_keyword(text) || text == ")" && self.eat(text) {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{text}`"))),
        }
    }

    fn unexpected(&self, wanted: &str) -> Problem {
        self.problem(match self.rest().split_whitespace().next() {
            Some(found) => format!("the shell needs {wanted} here, before `{found}`"),
            None => format!("the script ends where the shell needs {wanted}"),
        })
    }
}
