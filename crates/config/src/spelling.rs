//! Words as people type them, and what they probably meant.

/// Compares without regard to letter case, and takes `-` and `_` for the same.
pub(crate) fn same(a: &str, b: &str) -> bool {
    let plain = |byte: u8| {
        if byte == b'_' {
            b'-'
        } else {
            byte.to_ascii_lowercase()
        }
    };
    a.len() == b.len() && a.bytes().map(plain).eq(b.bytes().map(plain))
}

/// The value that goes with `word`.
pub(crate) fn lookup<T: Copy>(word: &str, choices: &[(&str, T)]) -> Option<T> {
    let word = word.trim();
    choices
        .iter()
        .find(|(name, _)| same(word, name))
        .map(|&(_, value)| value)
}

/// Like [`lookup`], with a message about an unknown `what`.
pub(crate) fn choose<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    lookup(word, choices).ok_or_else(|| {
        let advice = advise(word, choices.iter().map(|&(name, _)| name));
        format!("unknown {what} `{word}`: {advice}")
    })
}

/// Suggests the nearest of `names`, or else lists them.
pub(crate) fn advise<'a>(word: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(word, names.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of {}", names.collect::<Vec<_>>().join(", ")),
    }
}

/// The name that is fewest slips of the finger from `word`, if any is near.
pub(crate) fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    /// A comparison costs the square of the length, and a hint is not worth a long wait.
    const STEPS: usize = 1 << 27;
    let word = word.trim().to_lowercase();
    let slips = word.len().div_ceil(4).clamp(1, 3);
    names
        .filter(|name| name.len().abs_diff(word.len()) <= slips)
        .take(STEPS / word.len().max(1).pow(2))
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|&(distance, _)| distance <= slips)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}
