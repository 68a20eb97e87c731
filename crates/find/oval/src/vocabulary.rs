//! The words that the content itself uses for an object. Evidence can repeat them without leaking anything.

use foldhash::HashSet;

use crate::Value;
use crate::compare::Operation;
use crate::matcher::Condition;

/// A variable can hold a million values, and evidence has no use for the words of them all.
const MAX_VALUES_PER_ENTITY: usize = 256;

/// The words that an object and its states spell out, and the entities that its checks look at.
#[derive(Debug, Default)]
pub struct Vocabulary {
    /// In lower case.
    words: HashSet<String>,
    compared: HashSet<String>,
    compares_fields: bool,
}

impl Vocabulary {
    /// Returns the words of one text, for callers that have no query.
    pub fn of(text: &str) -> Self {
        let mut vocabulary = Self::default();
        vocabulary.add_text(text);
        vocabulary
    }

    /// Returns the runs of letters and digits in a text. Anything outside ASCII counts as a letter.
    pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
        text.split(|character: char| character.is_ascii() && !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
    }

    /// Whether the content spells out this word, in any letter case.
    pub fn has(&self, word: &str) -> bool {
        let has_capitals = word.bytes().any(|byte| byte.is_ascii_uppercase());
        if has_capitals { self.words.contains(&word.to_ascii_lowercase()) } else { self.words.contains(word) }
    }

    /// Whether a state or a variable uses the value of this entity.
    pub fn compares(&self, entity: &str) -> bool {
        self.compared.contains(entity)
    }

    /// Whether a check looks at this field of a record. One that names no field looks at them all.
    pub fn compares_field(&self, field: &str) -> bool {
        !self.compares_fields || self.compared.contains(field)
    }

    pub(crate) fn add_entity(&mut self, name: &str) {
        self.compared.insert(name.to_owned());
    }

    pub(crate) fn add_field(&mut self, name: &str) {
        self.compares_fields = true;
        self.add_entity(name);
        self.add_text(&name.replace('^', ""));
    }

    /// Adds the words of a condition's values, except those that were computed from a secret.
    pub(crate) fn add_condition(&mut self, stated: &Condition, is_pattern: bool) {
        let values = stated.values.iter().take(MAX_VALUES_PER_ENTITY);
        for text in values.filter(|value| !value.is_secret()).map(Value::text) {
            if is_pattern || stated.operation == Operation::Matches {
                self.add_pattern(&text);
            } else {
                self.add_text(&text);
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        self.words.extend(Self::words_in(text).map(str::to_ascii_lowercase));
    }

    /// Adds the literal words of a regular expression. The parsing is rough, which is safe: every word comes
    /// from the content, so none can be a secret of the scanned system.
    fn add_pattern(&mut self, pattern: &str) {
        let (mut word, mut rest) = (String::new(), pattern);
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match (character, rest.as_bytes()) {
                // `[Pp]` is one letter.
                ('[', [first, second, b']', ..])
                    if first.is_ascii_alphabetic() && first.eq_ignore_ascii_case(second) =>
                {
                    word.push(char::from(*first));
                    rest = &rest[3..];
                    continue;
                }
                ('\\', [escaped, ..]) if escaped.is_ascii() => rest = &rest[1..],
                // `rounds?` matches both `round` and `rounds`.
                ('?', _) => {
                    let mut shorter = word.chars();
                    shorter.next_back();
                    self.add_text(shorter.as_str());
                }
                _ if character.is_ascii_alphanumeric() || !character.is_ascii() => {
                    word.push(character);
                    continue;
                }
                _ => {}
            }
            self.add_text(&word);
            word.clear();
        }
        self.add_text(&word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_spells_its_literal_words() {
        let mut vocabulary = Vocabulary::default();
        vocabulary.add_pattern(r"^\s*(?i)PermitRootLogin\b[Pp]am_unix\.so\srounds?=(yes|café)\");
        for word in ["permitrootlogin", "PAM", "unix", "so", "round", "rounds", "yes", "café"] {
            assert!(vocabulary.has(word), "{word}");
        }
        for word in ["permit", "srounds", "am", "no"] {
            assert!(!vocabulary.has(word), "{word}");
        }
    }
}
