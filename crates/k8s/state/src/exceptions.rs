//! Reads the RuleExceptions.

use std::collections::HashMap;

use kube::{Api, Client, ResourceExt};
use stanchion_client::{list_as, now};
use stanchion_crds::{Rule, RuleException, names};
use stanchion_rules::{Exception, Exceptions};

/// Returns the usable exceptions of the client's default namespace, and a warning about each of the others.
pub async fn read_exceptions(client: &Client) -> anyhow::Result<(Exceptions, Vec<String>)> {
    let api = Api::<RuleException>::default_namespaced(client.clone());
    let (mut usable, mut warnings) = (Vec::new(), Vec::new());
    let (rules, mut ids) = (Api::<Rule>::default_namespaced(client.clone()), HashMap::new());
    for mut stored in list_as::<RuleException>(&api, "").await? {
        // Users know a rule by the name of its Rule object, which is not its id.
        let named = &mut stored.spec.rule;
        if names::is_valid(named) && !ids.contains_key(named) {
            ids.insert(named.clone(), rules.get_opt(named).await?.map(|rule| rule.definition.id));
        }
        ids.get(named).into_iter().flatten().for_each(|id| named.clone_from(id));
        // Each failing object of a check result repeats the reason.
        stored.spec.reason = stanchion_model::Evidence::bounded(stored.spec.reason);
        match Exception::new(&stored.name_any(), serde_json::to_value(&stored.spec)?) {
            Ok(exception) => usable.push(exception),
            Err(error) => warnings.push(format!("RuleException {} is not used: {error}", stored.name_any())),
        }
    }
    Ok((Exceptions::new(usable, now()), warnings))
}
