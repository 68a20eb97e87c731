//! The RuleExceptions that a run goes by.

use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use stanchion_bundle::Checklist;
use stanchion_crds::{CustomRule, Rule, RuleException};
use stanchion_rules::{Exception, Exceptions};

use crate::context::{Context, now};
use crate::objects::{self, Meta};

/// Those that can be used, and a warning about each that cannot.
pub async fn read(context: &Context) -> anyhow::Result<(Exceptions, Vec<String>)> {
    read_with(&context.client).await
}

/// As [`read`], in the client's default namespace.
pub async fn read_with(client: &Client) -> anyhow::Result<(Exceptions, Vec<String>)> {
    let api = Api::<RuleException>::default_namespaced(client.clone());
    let (mut usable, mut warnings) = (Vec::new(), Vec::new());
    for mut stored in objects::list_as::<RuleException>(&api, "").await? {
        // Each failing object of a check result repeats the reason.
        stored.spec.reason = stanchion_model::Evidence::bounded(stored.spec.reason);
        match Exception::new(&stored.name_any(), serde_json::to_value(&stored.spec)?) {
            Ok(exception) => usable.push(exception),
            Err(error) => {
                warnings.push(format!("RuleException {} is not used: {error:#}", stored.name_any()))
            }
        }
    }
    Ok((Exceptions::new(usable, now()), warnings))
}

/// A warning about each exception for a rule that neither this scan, a bundle nor a CustomRule has.
pub async fn for_unknown_rules(
    context: &Context,
    exceptions: &Exceptions,
    checklist: &Checklist,
) -> anyhow::Result<Vec<String>> {
    /// A Rule has its id at the top, and a CustomRule in its spec.
    #[derive(Deserialize)]
    struct Named {
        metadata: Meta,
        #[serde(default)]
        id: String,
        #[serde(default)]
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        id: String,
    }
    let own = checklist.checks.iter().map(|check| check.result.id.as_str());
    // Bundles have thousands of Rules, so they are listed only if that can change the answer.
    if exceptions.for_unknown_rules(own.clone()).is_empty() {
        return Ok(Vec::new());
    }
    let mut rules: Vec<Named> = objects::list_as(&context.api::<Rule>(), "").await?;
    rules.extend(objects::list_as::<Named>(&context.api::<CustomRule>(), "").await?);
    let stored = rules.iter().flat_map(|rule| [&rule.id, &rule.spec.id, &rule.metadata.name]);
    Ok(exceptions.for_unknown_rules(own.chain(stored.map(String::as_str))))
}
