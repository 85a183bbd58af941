//! The patterns of `case` and of `${name%pattern}`.

/// Whether all of `text` matches a pattern with `*`, `?` and `[a-z]`.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.as_bytes(), text.as_bytes());
    // Only the latest star ever needs to take more.
    let mut star: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, star) = (rest, Some((rest, text)));
        } else if pattern.is_empty() && text.is_empty() {
            return true;
        } else if let Some(rest) = text.first().and_then(|&byte| after_one(pattern, byte)) {
            (pattern, text) = (rest, &text[1..]);
        } else if let Some((rest, [_, later @ ..])) = star {
            (pattern, text, star) = (rest, later, Some((rest, later)));
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first element matches `byte`.
fn after_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    let end = (first == b'[').then(|| rest.iter().position(|&other| other == b']'));
    let Some(end) = end.flatten() else {
        return (first == b'?' || first == byte).then_some(rest);
    };
    let (set, is_negated) = match &rest[..end] {
        [b'!' | b'^', set @ ..] => (set, true),
        set => (set, false),
    };
    let is_in_range = |three: &[u8]| three[1] == b'-' && (three[0]..=three[2]).contains(&byte);
    let is_dash_of_range = byte == b'-' && set.first() != Some(&byte) && set.last() != Some(&byte);
    let is_listed = set.contains(&byte) && !is_dash_of_range || set.windows(3).any(is_in_range);
    (is_listed != is_negated).then(|| &rest[end + 1..])
}

/// `text` without its shortest or longest start (`#`, `##`) or end (`%`, `%%`) that matches.
pub(super) fn strip<'a>(operator: &str, pattern: &str, text: &'a str) -> &'a str {
    let cuts = (0..=text.len()).filter_map(|at| text.split_at_checked(at));
    let mut rests = cuts.filter_map(|(start, end)| match operator.starts_with('#') {
        true => matches(pattern, start).then_some(end),
        false => matches(pattern, end).then_some(start),
    });
    let rest = if matches!(operator, "#" | "%%") {
        rests.next()
    } else {
        rests.next_back()
    };
    rest.unwrap_or(text)
}
