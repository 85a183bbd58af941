//! `test`, `[ ]` and `[[ ]]`.

use super::value::Field;
use super::{Status, pattern};

/// With `has_patterns`, the right side of `==` is a pattern, as in `[[ ]]`.
pub(super) fn test(fields: &[Field], has_patterns: bool) -> Status {
    if fields.iter().any(|field| field.known == "(") {
        return None;
    }
    let is_any = |words: [&'static str; 2]| {
        move |field: &Field| fields.len() > 3 && words.contains(&&*field.known)
    };
    let all = |fields: &[Field]| {
        let terms = fields.split(is_any(["-a", "&&"]));
        decide(terms.map(|term| single(term, has_patterns)), false)
    };
    decide(fields.split(is_any(["-o", "||"])).map(all), true)
}

/// One status that is `decisive` settles it, however open the others are.
fn decide(statuses: impl Iterator<Item = Status>, decisive: bool) -> Status {
    let statuses: Vec<Status> = statuses.collect();
    match statuses.contains(&Some(decisive)) {
        true => Some(decisive),
        false => (!statuses.contains(&None)).then_some(!decisive),
    }
}

fn single(fields: &[Field], has_patterns: bool) -> Status {
    let (is_negated, fields) = match fields {
        [first, rest @ ..] if first.known == "!" && !rest.is_empty() => (true, rest),
        _ => (false, fields),
    };
    let holds = match fields {
        [] => false,
        [only] => !only.text()?.is_empty(),
        [operator, operand] => match &*operator.known {
            "-z" => operand.text()?.is_empty(),
            "-n" => !operand.text()?.is_empty(),
            // The script's own programs are installed.
            "-x" => true,
            _ => return None,
        },
        [left, operator, right] => {
            let (left, right) = (left.text()?, right.text()?);
            let is_same = || match has_patterns && left.len().max(right.len()) < 256 {
                true => pattern::matches(right, left),
                false => left == right,
            };
            let order = || {
                Some(
                    left.trim()
                        .parse::<i64>()
                        .ok()?
                        .cmp(&right.trim().parse().ok()?),
                )
            };
            match &*operator.known {
                "=" | "==" => is_same(),
                "!=" => !is_same(),
                "-eq" => order()?.is_eq(),
                "-ne" => order()?.is_ne(),
                "-lt" => order()?.is_lt(),
                "-le" => order()?.is_le(),
                "-gt" => order()?.is_gt(),
                "-ge" => order()?.is_ge(),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(holds != is_negated)
}
