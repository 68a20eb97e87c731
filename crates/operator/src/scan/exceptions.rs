//! The RuleExceptions that a run goes by.

use kube::{Api, Client, ResourceExt};
use stanchion_api::RuleException;
use stanchion_checks::{Exception, Exceptions};

use crate::context::{Context, now};
use crate::objects;

/// Those that can be used, and a warning about each that cannot.
pub async fn read(context: &Context) -> anyhow::Result<(Exceptions, Vec<String>)> {
    read_with(&context.client).await
}

/// As [`read`], in the client's default namespace.
pub async fn read_with(client: &Client) -> anyhow::Result<(Exceptions, Vec<String>)> {
    let api = Api::<RuleException>::default_namespaced(client.clone());
    let (mut usable, mut warnings) = (Vec::new(), Vec::new());
    for stored in objects::list_as::<RuleException>(&api, "").await? {
        match Exception::new(&stored.name_any(), serde_json::to_value(&stored.spec)?) {
            Ok(exception) => usable.push(exception),
            Err(error) => {
                warnings.push(format!("RuleException {} is not used: {error:#}", stored.name_any()))
            }
        }
    }
    Ok((Exceptions::new(usable, now()), warnings))
}
