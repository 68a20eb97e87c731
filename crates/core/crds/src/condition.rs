//! Status conditions.

use jiff::Timestamp;

object! {
    /// One aspect of an object's state.
    Condition {
        /// Which aspect, such as Ready.
        r#type: String [required],
        /// True, False or Unknown.
        status: String [required],
        /// The cause, in one word.
        reason: String,
        /// The cause, for people.
        message: String,
        /// When `status` last changed.
        #[schemars(schema_with = "crate::crd::time")]
        last_transition_time: Option<Timestamp>,
    }
}

impl Condition {
    /// Makes a condition that replaces `previous`, whose transition time it keeps if the status is the same.
    pub fn new(
        r#type: &str,
        holds: bool,
        reason: &str,
        message: &str,
        previous: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let status = if holds { "True" } else { "False" };
        let since = previous.filter(|old| old.status == status).map(|old| old.last_transition_time);
        Self {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: since.unwrap_or(Some(now)),
        }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// Conditions, sorted by type.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether the condition of this type is there and is True.
    pub fn holds(&self, r#type: &str) -> bool {
        self.get(r#type).is_some_and(Condition::holds)
    }

    /// Sets a condition. Setting the same values again changes nothing, so callers can skip the write.
    pub fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let condition = Condition::new(r#type, holds, reason, message, self.get(r#type), now);
        self.remove(r#type);
        self.0.push(condition);
        self.0.sort_by(|a, b| a.r#type.cmp(&b.r#type));
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_follows_the_status_alone() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Conditions::default();
        conditions.set("Ready", false, "Pending", "", at(1));
        conditions.set("Ready", false, "Processing", "", at(2));
        assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(at(1)));
        conditions.set("Ready", true, "Done", "", at(3));
        assert_eq!(conditions.get("Ready").unwrap().last_transition_time, Some(at(3)));
    }
}
