//! `$(( ))`, `let` and `expr`.

use super::syntax::{Word, name_length};
use super::value::{Field, Key};
use super::{Outcome, Shell};

/// Longer ones first, each with how tightly it binds.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 19] = [
    ("**", 11), ("<<", 8), (">>", 8), ("<=", 7), (">=", 7), ("==", 6), ("!=", 6), ("&&", 2), ("||", 1),
    ("*", 10), ("/", 10), ("%", 10), ("+", 9), ("-", 9), ("<", 7), (">", 7), ("&", 5), ("^", 4), ("|", 3),
];

/// A number, or the value that is to blame for there being none.
type Number = Result<i64, Field>;

impl Shell<'_> {
    pub(super) fn arithmetic(&mut self, word: &Word) -> Outcome<Field> {
        let expression = self.joined(word)?;
        self.calculate(&expression)
    }

    pub(super) fn calculate(&mut self, expression: &Field) -> Outcome<Field> {
        let mut rest = expression.known.as_str();
        let mut number = self.expression(&mut rest, 0)?;
        while eat(&mut rest, ",") {
            number = self.expression(&mut rest, 0)?;
        }
        let field = match number {
            _ if expression.doubt.is_some() => expression.clone(),
            _ if !rest.trim().is_empty() => Field::open(0),
            Ok(number) => return Ok(Field::new(0, number.to_string())),
            Err(field) => field,
        };
        Ok(Field {
            known: String::new(),
            ..field
        })
    }

    fn expression(&mut self, rest: &mut &str, binding: u8) -> Outcome<Number> {
        let mut left = self.deeper(|shell| shell.operand(rest))?;
        loop {
            *rest = rest.trim_start();
            let next = OPERATORS
                .iter()
                .find(|(operator, _)| rest.starts_with(operator));
            let Some(&(operator, tightness)) = next.filter(|(_, tightness)| *tightness > binding)
            else {
                break;
            };
            eat(rest, operator);
            let right = self.expression(rest, tightness)?;
            left = left.and_then(|left| apply(left, operator, right?));
        }
        if binding == 0 && eat(rest, "?") {
            let yes = self.deeper(|shell| shell.expression(rest, 0))?;
            eat(rest, ":");
            let no = self.deeper(|shell| shell.expression(rest, 0))?;
            left = left.and_then(|condition| if condition != 0 { yes } else { no });
        }
        Ok(left)
    }

    fn operand(&mut self, rest: &mut &str) -> Outcome<Number> {
        self.spend(super::STEP)?;
        if eat(rest, "(") {
            let inside = self.expression(rest, 0)?;
            return Ok(if eat(rest, ")") {
                inside
            } else {
                Err(Field::open(0))
            });
        }
        let before = step(rest);
        if let Some(sign) = ["-", "+", "!", "~"]
            .into_iter()
            .find(|sign| eat(rest, sign))
        {
            let operand = self.deeper(|shell| shell.operand(rest))?;
            return Ok(operand.map(|number| match sign {
                "-" => number.wrapping_neg(),
                "!" => (number == 0).into(),
                "~" => !number,
                _ => number,
            }));
        }
        let name;
        (name, *rest) = rest.split_at(name_length(rest));
        if name.is_empty() {
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '#');
            let digits;
            (digits, *rest) = rest.split_at(end.unwrap_or(rest.len()));
            return Ok(integer(digits).ok_or_else(|| Field::open(0)));
        }
        let held = self.named(name, &Key::Index(0));
        self.spend(held.known.len())?;
        let old = integer(&held.known).filter(|_| held.doubt.is_none());
        let old = old.ok_or_else(|| {
            if held.doubt.is_some() {
                held.clone()
            } else {
                Field::open(0)
            }
        });
        // A counter that was never set starts at zero.
        let counter = if held.is_nothing() {
            Ok(0)
        } else {
            old.clone()
        };
        let (new, result) = if let Some(step) = before.or_else(|| step(rest)) {
            let new = counter.clone().map(|number| number.wrapping_add(step));
            (new.clone(), if before.is_some() { new } else { counter })
        } else if let Some(operator) = assigner(rest) {
            let right = self.expression(rest, 0)?;
            let new = match operator {
                "" => right,
                _ => counter.and_then(|left| apply(left, operator, right?)),
            };
            (new.clone(), new)
        } else {
            return Ok(old);
        };
        self.assign(
            name,
            new.map_or_else(|blamed| blamed, |n| Field::new(0, n.to_string())),
        )?;
        Ok(result)
    }
}

fn eat(rest: &mut &str, text: &str) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(text).map(|after| *rest = after).is_some()
}

/// `++` or `--`.
fn step(rest: &mut &str) -> Option<i64> {
    let mut steps = [("++", 1), ("--", -1)].into_iter();
    steps.find_map(|(text, step)| eat(rest, text).then_some(step))
}

/// The operator before the `=` of an assignment.
fn assigner(rest: &mut &str) -> Option<&'static str> {
    let operator = ["+", "-", "*", "/", "%", "|", "&", "<<", ">>", ""]
        .into_iter()
        .find(|operator| {
            let after = rest
                .strip_prefix(operator)
                .and_then(|after| after.strip_prefix('='));
            after.is_some_and(|after| !after.starts_with('='))
        })?;
    *rest = &rest[operator.len() + 1..];
    Some(operator)
}

fn apply(left: i64, operator: &str, right: i64) -> Number {
    let small = u32::try_from(right).ok();
    let result = match operator {
        "**" => small.and_then(|right| left.checked_pow(right)),
        "<<" => small.and_then(|right| left.checked_shl(right)),
        ">>" => small.and_then(|right| left.checked_shr(right)),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "&" => Some(left & right),
        "^" => Some(left ^ right),
        "|" => Some(left | right),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "&&" => Some((left != 0 && right != 0).into()),
        _ => Some((left != 0 || right != 0).into()),
    };
    result.ok_or_else(|| Field::open(0))
}

/// A number in C's notation, or as `base#digits`.
pub(crate) fn integer(text: &str) -> Option<i64> {
    let text = text.trim();
    let (radix, digits) = match (text.split_once(['x', 'X']), text.split_once('#')) {
        (Some(("0", digits)), _) => (16, digits),
        (_, Some((base, digits))) => (base.parse().ok().filter(|b| (2..=36).contains(b))?, digits),
        _ => (if text.starts_with('0') { 8 } else { 10 }, text),
    };
    i64::from_str_radix(digits, radix).ok()
}
