//! Turns words into fields, and stores them in variables.

use super::syntax::{Assignment, Parameter, Part, Word};
use super::value::{Doubt, Field, Key};
use super::{Jump, Outcome, STEP, Shell, pattern};

impl Shell<'_> {
    /// The fields of words, split at the spaces in what is not quoted.
    pub(super) fn fields(&mut self, words: &[Word]) -> Outcome<Vec<Field>> {
        let mut fields = Vec::with_capacity(words.len());
        for word in words {
            match word.literal() {
                Some(text) => self.braces(word.at, text, &mut fields)?,
                None => self.split(word, &mut fields)?,
            }
        }
        Ok(fields)
    }

    /// A word as one field.
    pub(super) fn joined(&mut self, word: &Word) -> Outcome<Field> {
        let mut field = Field::new(word.at, "");
        for (part, _) in &word.parts {
            for (index, value) in self.values(part)?.iter().enumerate() {
                field.known += if index > 0 { " " } else { "" };
                field.append(value);
            }
        }
        Ok(field)
    }

    pub(super) fn matches_any(&mut self, subject: &Field, patterns: &[Word]) -> Outcome {
        for word in patterns {
            let pattern = self.joined(word)?;
            self.spend(subject.known.len().saturating_mul(pattern.known.len()))?;
            match (subject.text(), pattern.text()) {
                (_, Some("*")) => return Ok(Some(true)),
                (Some(text), Some(pattern)) if pattern::matches(pattern, text) => {
                    return Ok(Some(true));
                }
                (Some(_), Some(_)) => {}
                _ => return Ok(None),
            }
        }
        Ok(Some(false))
    }

    pub(super) fn assign(&mut self, name: &str, value: Field) -> Outcome<()> {
        self.store(name, Key::Index(0), value)
    }

    pub(super) fn perform(&mut self, assignment: &Assignment, is_local: bool) -> Outcome<()> {
        let name = &assignment.name;
        let mut values = match assignment.is_array {
            true => self.fields(&assignment.words)?,
            false => vec![self.joined(&assignment.words[0])?],
        };
        if is_local {
            self.variables.make_local(name);
        }
        if !assignment.is_array {
            let (key, mut value) = (self.key(name, assignment.index.as_ref())?, values.remove(0));
            let Some(key) = key else {
                return self.forget(name);
            };
            if assignment.appends {
                let mut before = Some(self.variables.get(name, &key)).filter(|v| !v.is_nothing());
                before.get_or_insert_default().append(&value);
                value = before.unwrap_or_default();
            }
            return self.store(name, key, value);
        }
        let array = self.variables.change(name).0;
        if !assignment.appends {
            array.clear();
        }
        let mut next = array.len() as i64;
        for mut value in values.into_iter().filter(|value| !value.is_nothing()) {
            let keyed = value
                .known
                .strip_prefix('[')
                .and_then(|text| text.split_once("]="));
            let key = match keyed.map(|(key, rest)| (key.to_owned(), rest.to_owned())) {
                None => Key::Index(next),
                Some((key, rest)) => {
                    value.known = rest;
                    let index = key.parse().ok();
                    let index = index.filter(|_| !self.variables.associative.contains(name));
                    index.map_or(Key::Name(key), Key::Index)
                }
            };
            if let Key::Index(index) = key {
                next = index.saturating_add(1);
            }
            self.store(name, key, value)?;
        }
        Ok(())
    }

    /// Makes all of a variable unknown.
    pub(super) fn forget(&mut self, name: &str) -> Outcome<()> {
        self.variables.change(name).0.clear();
        self.assign(name, Field::open(0))
    }

    fn store(&mut self, name: &str, key: Key, mut value: Field) -> Outcome<()> {
        if self.unsure.is_some() || matches!(value.doubt, Some(Doubt::Open(None))) {
            value.doubt = Some(Doubt::Open(Some(name.into())));
        }
        self.keep(&value)?;
        let (array, copied) = self.variables.change(name);
        array.insert(key, value);
        Ok(self.spend(copied)?)
    }

    fn key(&mut self, name: &str, index: Option<&Word>) -> Outcome<Option<Key>> {
        Ok(match index {
            None => Some(Key::Index(0)),
            Some(word) if self.variables.associative.contains(name) => {
                self.joined(word)?.text().map(|text| Key::Name(text.into()))
            }
            Some(word) => self.arithmetic(word)?.known.parse().ok().map(Key::Index),
        })
    }

    /// `{1..20}`, `{0..30..10}` and `{80,443}`.
    fn braces(&mut self, at: u32, text: &str, fields: &mut Vec<Field>) -> Outcome<()> {
        self.spend(text.len() + STEP)?;
        let parts = text
            .split_once('{')
            .and_then(|(a, rest)| Some((a, rest.split_once('}')?)));
        let Some((before, (inside, after))) = parts else {
            fields.push(Field::new(at, text));
            return Ok(());
        };
        let numbers: Option<Vec<i64>> = inside.split("..").map(|n| n.parse().ok()).collect();
        let choices: Vec<String> = match numbers.as_deref() {
            Some(&[first, last, ref step @ ..]) if step.len() < 2 => {
                let step = step.first().map_or(1, |step| step.saturating_abs().max(1));
                let is_padded = inside.starts_with('0') && !inside.starts_with("0.");
                let width = if is_padded {
                    inside.find('.').unwrap_or(0).min(20)
                } else {
                    0
                };
                let numbers =
                    self.sequence(first, if first > last { -step } else { step }, last)?;
                numbers.map(|number| format!("{number:0width$}")).collect()
            }
            _ if inside.contains(',') => inside.split(',').map(String::from).collect(),
            _ => {
                let is_range = inside.contains("..");
                fields.push(if is_range {
                    Field::open(at)
                } else {
                    Field::new(at, text)
                });
                return Ok(());
            }
        };
        for choice in choices {
            self.deeper(|shell| shell.braces(at, &format!("{before}{choice}{after}"), fields))?;
        }
        Ok(())
    }

    /// The numbers from `first` to `last`, paid for in advance. `step` is not zero.
    pub(super) fn sequence(
        &mut self,
        first: i64,
        step: i64,
        last: i64,
    ) -> Outcome<impl Iterator<Item = i128> + use<>> {
        let [first, step, last] = [first, step, last].map(i128::from);
        let count = ((last - first + step) / step).max(0);
        self.spend(usize::try_from(count * 4 * STEP as i128).unwrap_or(usize::MAX))?;
        Ok((0..count).map(move |index| first + index * step))
    }

    fn split(&mut self, word: &Word, fields: &mut Vec<Field>) -> Outcome<()> {
        let mut current: Option<Field> = None;
        for (part, is_quoted) in &word.parts {
            let is_whole = *is_quoted || matches!(part, Part::Text(_));
            for (index, value) in self.values(part)?.iter().enumerate() {
                fields.extend(current.take_if(|_| index > 0));
                let pieces = value.known.split(|c: char| !is_whole && c.is_whitespace());
                for (index, piece) in pieces.enumerate() {
                    self.spend(STEP)?;
                    fields.extend(current.take_if(|_| index > 0));
                    let stands_for_a_doubt = value.doubt.is_some() && value.known.trim().is_empty();
                    if is_whole || !piece.is_empty() || stands_for_a_doubt {
                        let field = current.get_or_insert_with(|| Field::new(word.at, ""));
                        field.known += piece;
                        field.share_doubt(value);
                    }
                }
            }
        }
        fields.extend(current);
        Ok(())
    }

    /// One value, or those of `$@` or an array.
    fn values(&mut self, part: &Part) -> Outcome<Vec<Field>> {
        let values = match part {
            Part::Text(text) => vec![Field::new(0, text)],
            Part::Parameter(parameter) => self.deeper(|shell| shell.parameter(parameter))?,
            Part::Arithmetic(word) => vec![self.deeper(|shell| shell.arithmetic(word))?],
            Part::Output(command) => {
                let (at, mut output) = (self.at, Field::default());
                self.capture(command)?
                    .iter()
                    .for_each(|piece| output.append(piece));
                output
                    .known
                    .truncate(output.known.trim_end_matches('\n').len());
                self.at = at;
                vec![output]
            }
        };
        self.spend(values.iter().map(|value| value.known.len() + STEP).sum())?;
        Ok(values)
    }

    fn parameter(&mut self, parameter: &Parameter) -> Outcome<Vec<Field>> {
        let name = parameter.name.as_str();
        let index = parameter.index.as_ref().and_then(Word::literal);
        let is_array = matches!(index, Some("@" | "*"));
        if is_array || matches!(name, "@" | "*") {
            let array = self.variables.array(name).into_iter().flatten();
            let key = |(key, _): (&Key, _)| match key {
                Key::Index(index) => Field::new(0, index.to_string()),
                Key::Name(name) => Field::new(0, name),
            };
            return Ok(match (parameter.prefix, &parameter.operator) {
                (_, Some(_)) => vec![Field::open(0)],
                (None, _) if !is_array => self.arguments.clone(),
                _ if !is_array => vec![Field::new(0, self.arguments.len().to_string())],
                _ if self.variables.are_open && self.variables.array(name).is_none() => {
                    vec![self.variables.missing(name)]
                }
                (None, _) => array.map(|(_, value)| value.clone()).collect(),
                (Some('!'), _) => array.map(key).collect(),
                (Some(_), _) => {
                    let count = self.variables.array(name).map_or(0, |array| array.len());
                    vec![Field::new(0, count.to_string())]
                }
            });
        }
        let mut value = match self.key(name, parameter.index.as_ref())? {
            Some(key) => self.named(name, &key),
            None => Field::open(0),
        };
        self.spend(value.known.len())?;
        match (parameter.prefix, value.text()) {
            (Some('!'), Some(other)) => value = self.named(other, &Key::Index(0)),
            (Some('#'), Some(text)) => value = Field::new(0, text.chars().count().to_string()),
            _ => {}
        }
        if let Some((operator, word)) = &parameter.operator {
            value = self.operate(name, value, operator, word)?;
        }
        Ok(vec![value])
    }

    pub(super) fn named(&self, name: &str, key: &Key) -> Field {
        match (name, name.parse::<usize>(), self.status) {
            ("#", ..) => Field::new(0, self.arguments.len().to_string()),
            ("?", _, Some(status)) => Field::new(0, if status { "0" } else { "1" }),
            ("?" | "$" | "!" | "-" | "" | "0", ..) | (_, Ok(0), _) => Field::open(0),
            (_, Ok(number), _) => {
                let argument = self.arguments.get(number - 1).cloned();
                argument.unwrap_or_else(|| self.variables.missing(name))
            }
            _ => self.variables.get(name, key),
        }
    }

    fn operate(&mut self, name: &str, value: Field, operator: &str, word: &Word) -> Outcome<Field> {
        let Some(text) = value.text() else {
            return Ok(value);
        };
        let is_missing = value.is_nothing() || operator.starts_with(':') && text.is_empty();
        Ok(match (operator.trim_start_matches(':'), is_missing) {
            ("-", true) | ("+", false) => self.joined(word)?,
            ("=", true) => {
                let value = self.joined(word)?;
                self.assign(name, value.clone())?;
                value
            }
            ("?", true) => {
                let placed = Field {
                    at: word.at,
                    ..value
                };
                return Err(placed
                    .certain()
                    .err()
                    .map_or(Jump::Exit(Some(false)), Jump::from));
            }
            ("+", true) => Field::default(),
            ("-" | "=" | "?", false) => value,
            ("", _) => Field::open(0),
            _ => {
                let pattern = self.joined(word)?;
                self.spend(
                    text.len()
                        .saturating_pow(2)
                        .saturating_mul(pattern.known.len())
                        / 16,
                )?;
                let mut rest = Field::new(0, pattern::strip(operator, &pattern.known, text));
                rest.share_doubt(&value);
                rest.share_doubt(&pattern);
                rest
            }
        })
    }
}
