//! Events. One is named after what it says, so saying it again, even after a restart, adds nothing.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use stanchion_api::{names, protocol};

use crate::context::{Context, now};
use crate::objects::{self, Object};

/// Speaks about one object.
pub struct Announcer<'a> {
    context: &'a Context,
    source: &'static str,
    about: ObjectReference,
    /// What makes a repeated message news, such as the index of a run.
    occasion: String,
}

impl<'a> Announcer<'a> {
    pub fn new(
        context: &'a Context,
        source: &'static str,
        object: &impl Object,
        occasion: impl ToString,
    ) -> Self {
        Self { context, source, about: object.object_ref(&()), occasion: occasion.to_string() }
    }

    pub fn about(&self, about: ObjectReference) -> Self {
        Self { about, occasion: self.occasion.clone(), ..*self }
    }

    pub fn by(&self, source: &'static str) -> Self {
        Self { source, ..self.about(self.about.clone()) }
    }

    pub async fn normal(&self, reason: &str, message: &str) {
        self.say("Normal", reason, message).await;
    }

    pub async fn warning(&self, reason: &str, message: &str) {
        self.say("Warning", reason, message).await;
    }

    async fn say(&self, r#type: &str, reason: &str, message: &str) {
        let name = self.about.name.as_deref().unwrap_or_default();
        let identity =
            names::sha256(format!("{:?} {} {reason} {message}", self.about.uid, self.occasion).as_bytes());
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{}", names::fit(name, 200), &identity[..16])),
                ..ObjectMeta::default()
            },
            involved_object: self.about.clone(),
            type_: Some(r#type.into()),
            reason: Some(reason.into()),
            message: Some(protocol::clip(message.into(), 1024)),
            source: Some(EventSource { component: Some(self.source.into()), host: None }),
            reporting_component: Some(self.source.into()),
            first_timestamp: Some(Time(now())),
            last_timestamp: Some(Time(now())),
            count: Some(1),
            ..Event::default()
        };
        match objects::put(&self.context.api(), &event).await {
            Err(error) if !objects::has_code(&error, 409) => {
                tracing::warn!(
                    "cannot record the event {reason} on {name}: {}",
                    objects::describe(&error.into())
                );
            }
            _ => {}
        }
    }
}

pub fn outdated_remediations(producer: &str) -> String {
    format!(
        "{producer} produced outdated remediations, please check for complianceremediation objects labeled with {}",
        stanchion_api::keys::OUTDATED_REMEDIATION
    )
}
