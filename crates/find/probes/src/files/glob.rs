//! Shell wildcards, as `fnmatch` and `glob` read them.

use std::collections::BTreeSet;

use super::Root;
use crate::error::{ProbeError, Result};

/// Links between folders can make the number of paths exponential.
const MAX_PATHS: usize = 100_000;

/// Whether a name fits a pattern of `*`, `?`, `[...]` and `\` escapes.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    let mut last_star: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, last_star) = (rest, Some((rest, name)));
            continue;
        }
        let Some((&byte, rest_of_name)) = name.split_first() else { return pattern.is_empty() };
        match (match_one_byte(pattern, byte), last_star) {
            (Some(rest), _) => (pattern, name) = (rest, rest_of_name),
            (None, Some((after_star, [_, skipped @ ..]))) => {
                (pattern, name, last_star) = (after_star, skipped, Some((after_star, skipped)));
            }
            _ => return false,
        }
    }
}

/// Matches like [`matches`], except that no wildcard stands for a leading dot.
pub(crate) fn matches_file_name(pattern: &str, name: &str) -> bool {
    (!name.starts_with('.') || pattern.trim_start_matches('\\').starts_with('.')) && matches(pattern, name)
}

/// Returns the rest of the pattern, if its first element stands for `byte`.
fn match_one_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (fits, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', rest @ ..] => match_bracket(rest, byte).unwrap_or((byte == b'[', rest)),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    fits.then_some(rest)
}

/// Whether the set holds `byte`, and what follows the set. `None` if it is never closed.
fn match_bracket(pattern: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let (negated, mut rest) = match pattern {
        [b'!' | b'^', rest @ ..] => (true, rest),
        _ => (false, pattern),
    };
    let mut found = false;
    loop {
        let (fits, after) = match rest {
            [b'[', b':', class @ ..] => {
                let end = class.windows(2).position(|pair| pair == b":]")?;
                (in_class(&class[..end], byte), &class[end + 2..])
            }
            [b'\\', literal, after @ ..] => (*literal == byte, after),
            [low, b'-', high, after @ ..] if *high != b']' => ((*low..=*high).contains(&byte), after),
            [literal, after @ ..] => (*literal == byte, after),
            [] => return None,
        };
        found |= fits;
        match after {
            [b']', after @ ..] => return Some((found != negated, after)),
            _ => rest = after,
        }
    }
}

fn in_class(class: &[u8], byte: u8) -> bool {
    match class {
        b"alnum" => byte.is_ascii_alphanumeric(),
        b"alpha" => byte.is_ascii_alphabetic(),
        b"blank" => matches!(byte, b' ' | b'\t'),
        b"cntrl" => byte.is_ascii_control(),
        b"digit" => byte.is_ascii_digit(),
        b"graph" => byte.is_ascii_graphic(),
        b"lower" => byte.is_ascii_lowercase(),
        b"print" => byte.is_ascii_graphic() || byte == b' ',
        b"punct" => byte.is_ascii_punctuation(),
        b"space" => byte.is_ascii_whitespace(),
        b"upper" => byte.is_ascii_uppercase(),
        b"xdigit" => byte.is_ascii_hexdigit(),
        _ => false,
    }
}

/// Escapes a path so that, as a pattern, it matches only itself.
pub(crate) fn escape(path: &str) -> String {
    path.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?").replace('[', r"\[")
}

/// Returns the existing paths that match a pattern, sorted as `glob` sorts them.
pub(crate) fn expand(root: &Root, pattern: &str) -> Result<Vec<String>> {
    expand_pattern(root, pattern, false)
}

/// Expands a rule's path like [`expand`], but wildcards find hidden files and `**` is any depth.
pub(crate) fn expand_for_rule(root: &Root, pattern: &str) -> Result<Vec<String>> {
    expand_pattern(root, pattern, true)
}

fn expand_pattern(root: &Root, pattern: &str, for_rule: bool) -> Result<Vec<String>> {
    let fits = if for_rule { matches } else { matches_file_name };
    let mut paths = vec![String::new()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let mut inner = Vec::new();
        for folder in paths {
            if for_rule && part == "**" {
                inner.extend(folders_below(root, folder)?);
            } else if let Some(name) = unescape_if_literal(part) {
                inner.push(format!("{folder}/{name}"));
            } else {
                let names = root.list(format!("{folder}/"))?.into_iter().filter(|name| fits(part, name));
                inner.extend(names.map(|name| format!("{folder}/{name}")));
            }
            if inner.len() > MAX_PATHS {
                return Err(ProbeError::Limit(format!("{pattern} stands for more than {MAX_PATHS} paths")));
            }
        }
        paths = inner;
    }
    let mut existing = Vec::new();
    for path in paths.into_iter().map(|path| if path.is_empty() { "/".to_owned() } else { path }) {
        if root.find(&path, false)?.is_some() {
            existing.push(path);
        }
    }
    existing.sort();
    Ok(existing)
}

/// Returns the one name that a part without wildcards stands for.
fn unescape_if_literal(part: &str) -> Option<String> {
    let (mut name, mut characters) = (String::new(), part.chars());
    while let Some(character) = characters.next() {
        match character {
            '*' | '?' | '[' => return None,
            '\\' => name.extend(characters.next()),
            plain => name.push(plain),
        }
    }
    Some(name)
}

/// Returns a folder and all those below it. Each is listed once, however many links lead to it.
fn folders_below(root: &Root, top: String) -> Result<Vec<String>> {
    let (mut folders, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![top]);
    while let Some(path) = pending.pop().filter(|_| folders.len() <= MAX_PATHS) {
        let folder = format!("{path}/");
        if root.find(&folder, true)?.is_some_and(|found| seen.insert(found.real)) {
            pending.extend(root.list(&folder)?.into_iter().map(|name| format!("{folder}{name}")));
            folders.push(path);
        }
    }
    Ok(folders)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_wildcards_as_fnmatch_does() {
        for (pattern, name, expected) in [
            ("*.conf", "a.conf.conf", true),
            ("*.conf", "a.conf~", false),
            ("a*b*c", "abxbc", true),
            ("?", "", false),
            ("[0-9][!0-9]", "1a", true),
            ("[]a]", "]", true),
            ("[[:digit:]-]", "-", true),
            ("[a", "[a", true),
            (r"\*", "a", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
        }
        assert!(matches(&escape(r"a[*?\]"), r"a[*?\]"));
    }
}
