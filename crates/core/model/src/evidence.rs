//! The evidence for a verdict: what a test expected, and what it saw.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One test that decided a verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Evidence {
    /// The test's id in the content.
    pub test: String,
    /// The test's description in the content.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub comment: String,
    /// The path or object that was examined.
    pub subject: String,
    /// What the test requires.
    pub expected: String,
    /// The deciding observations, each with its place. Empty if nothing was found.
    pub seen: Vec<String>,
    /// How many further observations `seen` leaves out.
    #[serde(skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub more: usize,
    /// Why the test could not be decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Evidence {
    pub const MAX_TESTS: usize = 12;
    pub const MAX_SEEN: usize = 10;
    pub const MAX_CHARACTERS: usize = 400;

    /// Returns a copy that fits in one line of about `bytes`. Each part is shortened by itself, so that a long
    /// pattern cannot push out what was seen.
    pub fn shortened(&self, bytes: usize) -> Self {
        const SHOWN: usize = 3;
        let short = |text: &String, share| crate::clip(text.clone(), bytes / share);
        Self {
            subject: short(&self.subject, 3),
            expected: short(&self.expected, 4),
            seen: self.seen.iter().take(SHOWN).map(|seen| short(seen, 8)).collect(),
            more: self.more.saturating_add(self.seen.len().saturating_sub(SHOWN)),
            problem: self.problem.as_ref().map(|problem| short(problem, 1)),
            ..Self::default()
        }
    }

    /// Truncates `text` to [`Self::MAX_CHARACTERS`], and marks the cut with an ellipsis.
    pub fn bounded(mut text: String) -> String {
        if let Some((end, _)) = text.char_indices().nth(Self::MAX_CHARACTERS) {
            text.truncate(end);
            text.push('…');
            text.shrink_to_fit();
        }
        text
    }
}

/// Formats the evidence as one line, unless the observations themselves hold line breaks.
impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", self.subject)?;
        if let Some(problem) = &self.problem {
            return out.write_str(problem);
        }
        let seen = if self.seen.is_empty() { "nothing".to_owned() } else { self.seen.join("; ") };
        write!(out, "expected {}, saw {seen}", self.expected)?;
        if self.more > 0 {
            write!(out, " and {} more", self.more)?;
        }
        Ok(())
    }
}
