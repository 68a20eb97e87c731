//! Reads the RuleExceptions.

use kube::{Api, Client, ResourceExt};
use stanchion_client::{list_as, now};
use stanchion_crds::RuleException;
use stanchion_rules::{Exception, Exceptions};

/// Returns the usable exceptions of the client's default namespace, and a warning about each of the others.
pub async fn read_exceptions(client: &Client) -> anyhow::Result<(Exceptions, Vec<String>)> {
    let api = Api::<RuleException>::default_namespaced(client.clone());
    let (mut usable, mut warnings) = (Vec::new(), Vec::new());
    for mut stored in list_as::<RuleException>(&api, "").await? {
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
