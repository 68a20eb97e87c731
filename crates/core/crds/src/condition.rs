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

    /// Setting what is already set changes nothing, so that callers can skip the write.
    pub fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
        let status = if holds { "True" } else { "False" };
        let since = self.get(r#type).filter(|old| old.status == status).map(|old| old.last_transition_time);
        self.remove(r#type);
        self.0.push(Condition {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: since.unwrap_or(Some(now)),
        });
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
