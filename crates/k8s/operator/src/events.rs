//! Records Kubernetes events. An event's name is a digest of its text, so repeating it adds nothing, even after a
//! restart. Repeating it on a new occasion, such as the next run of a scan, raises its count.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Api, ResourceExt};
use stanchion_crds::{keys, names};

use crate::context::{Context, now};
use crate::objects::{self, Object};

const OCCASION: &str = "stanchion.dev/occasion";

/// Records events about one object.
pub struct EventRecorder<'a> {
    context: &'a Context,
    source: &'static str,
    about: ObjectReference,
    /// What makes a repeated message count again, such as the index of a run.
    occasion: String,
}

impl<'a> EventRecorder<'a> {
    pub fn new(
        context: &'a Context,
        source: &'static str,
        about: &impl Object,
        occasion: impl ToString,
    ) -> Self {
        Self { context, source, about: about.object_ref(&()), occasion: occasion.to_string() }
    }

    /// Returns a recorder for another object.
    pub fn about(&self, about: ObjectReference) -> Self {
        Self { about, occasion: self.occasion.clone(), ..*self }
    }

    /// Returns a recorder that names another component as the source.
    pub fn by(&self, source: &'static str) -> Self {
        Self { source, ..self.about(self.about.clone()) }
    }

    pub async fn normal(&self, reason: &str, message: &str) {
        self.record("Normal", reason, message).await;
    }

    pub async fn warning(&self, reason: &str, message: &str) {
        self.record("Warning", reason, message).await;
    }

    /// Writes one event. A failure is only logged.
    async fn record(&self, r#type: &str, reason: &str, message: &str) {
        let name = self.about.name.as_deref().unwrap_or_default();
        let identity = stanchion_model::sha256(format!("{:?} {reason} {message}", self.about.uid).as_bytes());
        let mut event = Event {
            metadata: objects::named(&format!("{}.{}", names::fit(name, 200), &identity[..16])),
            involved_object: self.about.clone(),
            type_: Some(r#type.into()),
            reason: Some(reason.into()),
            message: Some(stanchion_model::clip(message.into(), 1024)),
            source: Some(EventSource { component: Some(self.source.into()), host: None }),
            reporting_component: Some(self.source.into()),
            first_timestamp: Some(Time(now())),
            last_timestamp: Some(Time(now())),
            count: Some(1),
            ..Event::default()
        };
        let occasion = stanchion_model::sha256(self.occasion.as_bytes());
        event.annotations_mut().insert(OCCASION.into(), occasion[..16].into());
        let api = match self.about.kind.as_deref() {
            // The API server takes events about a node in no other namespace.
            Some("Node") => Api::namespaced(self.context.client.clone(), "default"),
            _ => self.context.api(),
        };
        // A conflict means that another task has just recorded the same event.
        let failure = create_or_count(&api, event).await.err().map(anyhow::Error::from);
        if let Some(error) = failure.filter(|error| !objects::is_conflict(error)) {
            tracing::warn!("cannot record the event {reason} on {name}: {}", objects::describe(&error));
        }
    }
}

/// Creates the event, or raises its count if it exists from an earlier occasion.
async fn create_or_count(api: &Api<Event>, mut event: Event) -> kube::Result<()> {
    if let Some(old) = api.get_opt(&event.name_any()).await? {
        if old.annotations().get(OCCASION) == event.annotations().get(OCCASION) {
            return Ok(());
        }
        event.metadata.resource_version = old.resource_version();
        (event.count, event.first_timestamp) =
            (old.count.map(|count| count.saturating_add(1)), old.first_timestamp);
    }
    objects::put(api, &event).await.map(drop)
}

pub fn nodes_differ() -> String {
    format!("Nodes differ; see the check results labeled {}", keys::INCONSISTENT_CHECK)
}

pub fn outdated_remediations(producer: &str) -> String {
    let advice = "please check for complianceremediation objects labeled with";
    format!("{producer} produced outdated remediations, {advice} {}", keys::OUTDATED_REMEDIATION)
}
