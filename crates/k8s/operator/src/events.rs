//! Events. One is named after what it says. Saying it again, even after a restart, adds nothing, and on a
//! new occasion only raises its count.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};
use stanchion_crds::names;

use crate::context::{Context, now};
use crate::objects::{self, Object};

const OCCASION: &str = "stanchion.dev/occasion";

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

    /// Like the kubelet, this gives the node's name as its UID, which `kubectl describe` looks for.
    pub fn of_node(context: &'a Context, source: &'static str, name: &str, occasion: impl ToString) -> Self {
        let about = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(name.into()),
            uid: Some(name.into()),
            ..ObjectReference::default()
        };
        Self { context, source, about, occasion: occasion.to_string() }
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
        let identity = stanchion_model::sha256(format!("{:?} {reason} {message}", self.about.uid).as_bytes());
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{}", names::fit(name, 200), &identity[..16])),
                annotations: Some(
                    [(OCCASION.into(), stanchion_model::sha256(self.occasion.as_bytes())[..16].into())]
                        .into(),
                ),
                ..ObjectMeta::default()
            },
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
        let api = match self.about.kind.as_deref() {
            // The API server takes events about a node in no other namespace.
            Some("Node") => Api::namespaced(self.context.client.clone(), "default"),
            _ => self.context.api(),
        };
        match record(&api, event).await {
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

async fn record(api: &Api<Event>, mut event: Event) -> kube::Result<()> {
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

pub fn outdated_remediations(producer: &str) -> String {
    format!(
        "{producer} produced outdated remediations, please check for complianceremediation objects labeled with {}",
        stanchion_crds::keys::OUTDATED_REMEDIATION
    )
}
