//! Which parts of a text are not known to be safe to show.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use stanchion_oval::Vocabulary;

/// A longer text is redacted whole. Evidence would show only its beginning anyway.
const MAX_BYTES: usize = 8 << 10;
/// How many digits and lone letters one field may hold and still be a setting, such as `86400` or `-u`.
const MAX_LOOSE_CHARACTERS: usize = 5;
/// How many punctuation marks one field may hold beyond those that join its words.
const MAX_PUNCTUATION: usize = 3;

/// Words of system configuration, which say nothing about one system in particular.
const COMMON: &str = "yes no true false on off none null all any default auto enable enabled disable disabled \
    allow deny accept reject drop always never exit required requisite sufficient optional include match \
    enforcing permissive prohibit without forced commands only password publickey delayed unlimited \
    quiet fatal error warn warning notice info verbose debug debug1 debug2 debug3 \
    ignore syslog suspend rotate halt single exec email keep logs raw enriched incremental async sync \
    root nobody nologin bash sh usr bin sbin local etc var log run lib lib64 opt home tmp dev proc sys boot \
    issue net motd conf so pam unix audit nodev nosuid noexec defaults ro rw \
    aes128 aes192 aes256 3des cbc ctr gcm chacha20 poly1305 hmac umac etm md5 sha1 sha2 sha256 sha512 yescrypt \
    diffie hellman group1 group14 group16 group18 exchange ecdh curve25519 nistp256 nistp384 nistp521 openssh com";

static COMMON_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| COMMON.split_whitespace().collect());

/// Whether a byte separates a name from its value, or the members of a list.
fn is_separator(byte: u8) -> bool {
    matches!(byte, b'=' | b':' | b',' | b';' | b'"' | b'\'' | b'(' | b')' | b'[' | b']' | b'{' | b'}')
}

fn is_boundary(byte: u8) -> bool {
    byte.is_ascii_whitespace() || is_separator(byte)
}

/// Splits `at` at each byte that `divides`, and returns the ranges that are not empty.
fn split_ranges(text: &str, at: Range<usize>, divides: fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = at.start;
    text.as_bytes()[at].split(move |byte| divides(*byte)).filter_map(move |run| {
        let found = start..start + run.len();
        start = found.end + 1;
        (!run.is_empty()).then_some(found)
    })
}

/// Returns the ranges of `at` to withhold, in order. A field is shown or withheld as a whole, so that
/// the digits and punctuation of a password do not show between its letters. Fields that lie inside
/// one of the `shown` ranges are shown.
pub(super) fn ranges_to_redact(
    text: &str,
    at: Range<usize>,
    shown: &[Range<usize>],
    vocabulary: &Vocabulary,
) -> Vec<Range<usize>> {
    if at.len() > MAX_BYTES {
        return vec![at];
    }
    let bytes = text.as_bytes();
    let mut redacted: Vec<Range<usize>> = Vec::new();
    for token in split_ranges(text, at, |byte| byte.is_ascii_whitespace()) {
        // A password can hold separators, so what follows an unknown field may be more of it.
        let mut unknown_since = None;
        let mut redact = |range: Range<usize>| match redacted.last_mut() {
            Some(last) if bytes[last.end..range.start].iter().all(|byte| matches!(byte, b' ' | b'\t')) => {
                last.end = range.end;
            }
            _ => redacted.push(range),
        };
        for field in split_ranges(text, token.clone(), is_separator) {
            let mut neighbours = bytes[..field.start].last().into_iter().chain(bytes.get(field.end));
            let is_whole = neighbours.all(|byte| is_boundary(*byte));
            let words = &text[field.clone()];
            let is_safe = shown.iter().any(|shown| shown.start <= field.start && field.end <= shown.end)
                || is_in_vocabulary(words, vocabulary)
                || is_whole && unknown_since.is_none() && is_common_setting(words, vocabulary);
            match (is_safe, unknown_since) {
                (true, Some(start)) => {
                    // One separator stays, to show where the withheld part ends.
                    redact(start..field.start - 1);
                    unknown_since = None;
                }
                (false, None) => unknown_since = Some(field.start),
                _ => {}
            }
        }
        if let Some(start) = unknown_since {
            redact(start..token.end);
        }
    }
    redacted
}

/// Whether a field is made of the content's own words. One or two letters could be there by chance.
pub(super) fn is_in_vocabulary(field: &str, vocabulary: &Vocabulary) -> bool {
    Vocabulary::words_in(field).all(|word| vocabulary.has(word))
        && Vocabulary::words_in(field).any(|word| word.len() > 2)
        && has_little_punctuation(field)
}

/// Whether a field has only known or common words, and few digits and lone letters.
fn is_common_setting(field: &str, vocabulary: &Vocabulary) -> bool {
    let mut unexplained = 0;
    for word in Vocabulary::words_in(field).filter(|word| !vocabulary.has(word)) {
        if is_number(word) || word.len() == 1 {
            unexplained += word.len();
        } else if !COMMON_WORDS.contains(word.to_ascii_lowercase().as_str()) {
            return false;
        }
    }
    unexplained <= MAX_LOOSE_CHARACTERS && has_little_punctuation(field)
}

/// Whether a word is digits, perhaps with a unit of time or size.
fn is_number(word: &str) -> bool {
    let digits = word.strip_suffix(|unit| "smhdwkKMG".contains(unit)).unwrap_or(word);
    digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_little_punctuation(field: &str) -> bool {
    let marks = field.bytes().filter(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).count();
    marks <= MAX_PUNCTUATION + Vocabulary::words_in(field).count()
}

#[cfg(test)]
mod tests {
    use super::super::shapes::Secrets;
    use super::*;

    fn shown(text: &str, at: Range<usize>, spelled: &str) -> String {
        Secrets::from_ranges(ranges_to_redact(text, at.clone(), &[], &Vocabulary::of(spelled)))
            .value(text, at)
            .to_string()
    }

    #[test]
    fn shows_only_known_words() {
        for (line, spelled, expected) in [
            ("PermitRootLogin yes", "permitrootlogin", "PermitRootLogin yes"),
            ("Timeout=86400 Grace 15m", "Timeout Grace", "Timeout=86400 Grace 15m"),
            ("pin 123456", "pin", "pin [redacted]"),
            ("card 4111-1111-1111", "", "[redacted]"),
            ("0 3 * * * root curl -u sync:hunter2 x.org", "", "0 3 * * * root [redacted] -u sync:[redacted]"),
            ("key a-1-hunter-no", "key", "key [redacted]"),
            ("key hunter:12:no)", "key", "key [redacted]"),
            ("key !@#$%^&*", "key", "key [redacted]"),
            ("key пароль", "key", "key [redacted]"),
            ("ana ALL=(ops)NOPASSWD: ALL", "NOPASSWD", "[redacted] ALL=([redacted])NOPASSWD: ALL"),
            ("one\r\ntwo", "", "[redacted]\r\n[redacted]"),
        ] {
            assert_eq!(shown(line, 0..line.len(), spelled), expected);
        }
    }

    #[test]
    fn a_piece_of_a_word_is_no_small_number() {
        assert_eq!(shown("key=ab12cd", 6..8, ""), "[redacted]");
        assert_eq!(shown("key=12,cd", 4..6, ""), "12");
        assert_eq!(shown("PermitRootLogin", 0..6, "Permit"), "Permit");
    }
}
