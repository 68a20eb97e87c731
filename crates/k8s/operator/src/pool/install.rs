//! Installs the pools' CRDs and the default pools.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use stanchion_crds::keys::SCHEMA;
use stanchion_machine_config::{default_pools, definitions};

use crate::context::Context;
use crate::objects::{self, create_if_missing};

const ADVICE: &str =
    "turn pools off (pools.enabled=false, or no --pools), and remediations will use its pools";

/// Fails if the cluster has the Machine Config Operator, since each controller would reboot nodes unaware of the other.
pub async fn refuse_another_controller(context: &Context) -> anyhow::Result<()> {
    if context.settings.pools.is_none() {
        return Ok(());
    }
    let operator =
        context.get_if_served("/apis/config.openshift.io/v1/clusteroperators/machine-config").await?;
    ensure!(operator.is_none(), "this cluster has the Machine Config Operator; {ADVICE}");
    let api = context.cluster_api::<CustomResourceDefinition>();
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

    for (pool, base) in default_pools() {
        create_if_missing(&context.cluster_api(), &base)
            .await
            .context("cannot create a default MachineConfig")?;
        create_if_missing(&context.cluster_api(), &pool).await.context("cannot create a default pool")?;
    }
    Ok(())
}

/// Installs the CRDs by server-side apply, which lets RBAC limit the right to create CRDs to these two names.
async fn install_definitions(context: &Context) -> anyhow::Result<()> {
    let api = context.cluster_api::<CustomResourceDefinition>();
    for definition in definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        api.patch(name, &PatchParams::apply("stanchion").force(), &Patch::Apply(&definition)).await?;
        objects::until_established(&api, name).await?;
    }
    Ok(())
}
