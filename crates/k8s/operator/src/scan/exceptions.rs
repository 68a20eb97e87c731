//! Finds the RuleExceptions that name no known rule.

use serde::Deserialize;
use stanchion_bundle::Checklist;
use stanchion_crds::{CustomRule, Rule};
use stanchion_rules::Exceptions;

use crate::context::Context;
use crate::objects::{self, Meta};

/// A warning about each exception for a rule that neither this scan, a bundle nor a CustomRule has.
pub async fn for_unknown_rules(
    context: &Context,
    exceptions: &Exceptions,
    checklist: &Checklist,
) -> anyhow::Result<Vec<String>> {
    /// A Rule has its id at the top, and a CustomRule in its spec.
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        metadata: Meta,
        id: String,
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
