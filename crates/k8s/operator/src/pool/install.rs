//! What pools need before they can run.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use stanchion_crds::keys::SCHEMA;
use stanchion_machine_config::{MachineConfig, MachineConfigPool, default_pools, definitions};

use crate::context::Context;
use crate::objects;

const ADVICE: &str =
    "turn pools off (pools.enabled=false, or no --pools), and remediations will use its pools";

/// Two controllers would each reboot nodes without counting the other's.
pub async fn refuse_another_controller(context: &Context) -> anyhow::Result<()> {
    if context.settings.pools.is_none() {
        return Ok(());
    }
    let operator =
        context.get_if_served("/apis/config.openshift.io/v1/clusteroperators/machine-config").await?;
    ensure!(operator.is_none(), "this cluster has the Machine Config Operator; {ADVICE}");
    let api = Api::<CustomResourceDefinition>::all(context.client.clone());
    for definition in definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        ensure!(
            api.get_metadata_opt(name).await?.is_none_or(|crd| crd.annotations().contains_key(SCHEMA)),
            "the CRD {name} is not Stanchion's, so this cluster seems to have the Machine Config Operator; {ADVICE}"
        );
    }
    Ok(())
}

pub async fn install(context: &Context) -> anyhow::Result<()> {
    if context.settings.pools.is_none() {
        return Ok(());
    }
    refuse_another_controller(context).await?;
    let waited = tokio::time::timeout(Duration::from_secs(120), install_definitions(context)).await;
    waited.context("the pools' CRDs are not established")?.context("cannot install the pools' CRDs")?;

    let pools = Api::<MachineConfigPool>::all(context.client.clone());
    let configs = Api::<MachineConfig>::all(context.client.clone());
    for (pool, base) in default_pools() {
        if configs.get_metadata_opt(base.name()).await?.is_none() {
            objects::put(&configs, &base).await.context("cannot create a default MachineConfig")?;
        }
        if pools.get_metadata_opt(pool.name()).await?.is_none() {
            objects::put(&pools, &pool).await.context("cannot create a default pool")?;
        }
    }
    Ok(())
}

/// By server-side apply: only so can the right to create CRDs be limited to these two names.
async fn install_definitions(context: &Context) -> anyhow::Result<()> {
    let api = Api::<CustomResourceDefinition>::all(context.client.clone());
    for definition in definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        api.patch(name, &PatchParams::apply("stanchion").force(), &Patch::Apply(&definition)).await?;
        objects::until_established(&api, name).await?;
    }
    Ok(())
}
