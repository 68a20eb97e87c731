use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, ValidatingWebhook, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::Settings;
use crate::caller::with_key;

pub const SECONDS: i32 = 10;
/// All that an unprotected object can lose to a guard that hangs. Much less would let a newly
/// labelled one slip by, or refuse a sound eviction, whenever the API server is busy.
pub const BRIEF_SECONDS: i32 = 5;

/// What the API server does with a request when the guard does not answer.
#[derive(Clone, Copy, Default)]
pub enum Outage {
    #[default]
    Refuse,
    Pass,
}

/// A webhook, in the terms that differ between ours.
#[derive(Clone, Default)]
pub struct Hook {
    pub name: String,
    pub path: String,
    pub outage: Outage,
    pub seconds: i32,
    pub rules: Vec<RuleWithOperations>,
    pub objects: LabelSelector,
    pub namespaces: LabelSelector,
    /// Names and CEL. All must hold for the guard to be asked. One that fails counts as an outage.
    pub conditions: Vec<(&'static str, String)>,
}

pub fn rule(operations: &[&str], group: &str, version: &str, resources: &[&str]) -> RuleWithOperations {
    let owned = |names: &[&str]| Some(names.iter().map(|&name| name.to_owned()).collect());
    RuleWithOperations {
        operations: owned(operations),
        api_groups: owned(&[group]),
        api_versions: owned(&[version]),
        resources: owned(resources),
        scope: Some("*".to_owned()),
    }
}

/// JSON's strings and lists are also CEL's, so users' text stays text.
pub fn literal(value: impl Into<serde_json::Value>) -> String {
    value.into().to_string()
}

pub fn list(values: &BTreeSet<String>) -> String {
    literal(Vec::from_iter(values.iter().cloned()))
}

impl Hook {
    /// With every default spelt out, so that it equals what the API server stores.
    pub fn webhook(self, settings: &Settings, namespace: &str, trust: &str, key: &str) -> ValidatingWebhook {
        let path = with_key(&self.path, key);
        let service = ServiceReference {
            name: settings.name.clone(),
            namespace: namespace.to_owned(),
            path: Some(path.clone()),
            port: Some(settings.service_port.into()),
        };
        let conditions = self.conditions.into_iter();
        let conditions: Vec<_> = conditions
            .map(|(name, expression)| MatchCondition { name: name.to_owned(), expression })
            .collect();
        let failure_policy = match self.outage {
            Outage::Refuse => "Fail",
            Outage::Pass => "Ignore",
        };
        ValidatingWebhook {
            name: self.name,
            client_config: WebhookClientConfig {
                ca_bundle: (!trust.is_empty()).then(|| ByteString(trust.into())),
                service: settings.url.is_none().then_some(service),
                url: settings.url.as_ref().map(|url| url.join(&path)),
            },
            admission_review_versions: vec!["v1".to_owned()],
            failure_policy: Some(failure_policy.to_owned()),
            match_conditions: (!conditions.is_empty()).then_some(conditions),
            match_policy: Some("Equivalent".to_owned()),
            namespace_selector: Some(self.namespaces),
            object_selector: Some(self.objects),
            rules: Some(self.rules),
            side_effects: "NoneOnDryRun".to_owned(),
            timeout_seconds: Some(self.seconds),
        }
    }
}
