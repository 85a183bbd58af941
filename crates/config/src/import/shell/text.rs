//! What `echo` and `printf` print.

use super::arithmetic::integer;

/// Wider fields are in no argument of tc.
const MAX_WIDTH: usize = 256;

pub(super) fn echo(mut arguments: &[&str]) -> String {
    let mut flags = String::new();
    while let [first @ ("-n" | "-e" | "-ne" | "-en"), rest @ ..] = arguments {
        flags += first;
        arguments = rest;
    }
    let text = arguments.join(" ") + if flags.contains('n') { "" } else { "\n" };
    if flags.contains('e') {
        unescaped(&text)
    } else {
        text
    }
}

/// `None` for a conversion other than of a string or a whole number.
pub(super) fn printf(format: &str, arguments: &[&str]) -> Option<String> {
    let (format, mut arguments, mut text) = (unescaped(format), arguments.iter(), String::new());
    loop {
        let (before, mut rest) = (arguments.len(), format.as_str());
        while let Some((plain, after)) = rest.split_once('%') {
            let end = after.find(|c: char| !c.is_ascii_digit())?;
            let width = after[..end].parse().unwrap_or(0).min(MAX_WIDTH);
            let mut next = || arguments.next().copied().unwrap_or_default();
            let value = match after.as_bytes()[end] {
                b'%' => "%".into(),
                b's' => next().into(),
                b'd' | b'i' | b'u' => integer(next())?.to_string(),
                b'x' => format!("{:x}", integer(next())?),
                b'X' => format!("{:X}", integer(next())?),
                _ => return None,
            };
            let pad = if after.starts_with('0') { "0" } else { " " };
            text.extend([
                plain,
                &pad.repeat(width.saturating_sub(value.len())),
                &value,
            ]);
            rest = &after[end + 1..];
        }
        text += rest;
        // The format is used again while it takes arguments and there are more.
        if arguments.len() == 0 || arguments.len() == before {
            return Some(text);
        }
    }
}

fn unescaped(text: &str) -> String {
    text.replace("\\n", "\n").replace("\\t", "\t")
}
