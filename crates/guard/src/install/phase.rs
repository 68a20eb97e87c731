//! How far an install has come, by its `Completed` condition.

use std::fmt;

use compact_str::CompactString;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::skim::{self, Unread};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Preparing,
    Installing,
    Finished,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<CompactString>,
    reason: Option<CompactString>,
}

/// From the list of conditions. They are most of an object, so only one that may count is read.
impl<'de> Deserialize<'de> for Phase {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Conditions)
    }
}

struct Conditions;

impl<'de> Visitor<'de> for Conditions {
    type Value = Phase;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of conditions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut conditions: A) -> Result<Phase, A::Error> {
        let mut phase = None;
        while let Some(Unread(text)) = conditions.next_element()? {
            // An escape could spell the word too.
            if phase.is_none() && (text.contains("Completed") || text.contains("\\u")) {
                let Condition { r#type, reason } = skim::from_str(text).map_err(Error::custom)?;
                phase = (r#type.as_deref() == Some("Completed")).then(|| match reason.as_deref() {
                    Some("InstallationInProgress" | "ClusterAlreadyInstalling") => Phase::Installing,
                    Some("InstallationCompleted" | "InstallationFailed") => Phase::Finished,
                    _ => Phase::Preparing,
                });
            }
        }
        Ok(phase.unwrap_or_default())
    }
}
