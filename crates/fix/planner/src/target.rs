//! Which objects a remediation's payload goes into.

use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};
use stanchion_crds::{Address, ComplianceRemediation, keys, names};
use stanchion_machine_config::keys::{POOL_LABEL_PREFIX, ROLE};
use stanchion_machine_config::{self as machine, Labels, MASTER, MachineConfigPool, WORKER};

use crate::address::{self, InvalidAddress, is_kubelet_config, is_machine_config};
use crate::object::{Fields, Part};
use crate::world::{Index, World, name, scan_name, suite_name};

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("spec.current.object is empty")]
    NoPayload,
    #[error(transparent)]
    Address(#[from] InvalidAddress),
    #[error("{0}")]
    PoolsUnavailable(String),
    #[error("the label {} names no scan, whose nodeSelector would choose the pool", keys::SCAN_NAME)]
    NoScan,
    #[error(
        "no MachineConfigPool selects MachineConfigs by role and has the nodeSelector.matchLabels {0} of the scan {1}"
    )]
    NoPool(Value, String),
}

/// Returns the fields that the remediation sets in each object. An outdated payload is used until it is cleared.
pub fn parts(index: &Index, remediation: &ComplianceRemediation) -> Result<Vec<Part>, TargetError> {
    let spec = &remediation.spec;
    let payload =
        spec.outdated.object.as_ref().or(spec.current.object.as_ref()).ok_or(TargetError::NoPayload)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let address = Address {
        api_version: text(&payload["apiVersion"]),
        kind: text(&payload["kind"]),
        namespace: text(&payload["metadata"]["namespace"]),
        name: text(&payload["metadata"]["name"]),
    };
    let mut labels = remediation.labels().clone();
    labels.retain(|key, _| key == keys::SUITE || key == keys::SCAN_NAME);
    let at_creation = into_fields(json!({"metadata": {"labels": labels}}));
    let template = Part { address, fields: settable_fields(payload), at_creation };

    let parts = if is_machine_config(&template.address) {
        machine_config_parts(index, remediation, template)?
    } else if is_kubelet_config(&template.address) {
        let pools = scanned_pools(index, remediation)?;
        pools.into_iter().map(|(pool, _)| kubelet_config_part(index.world, pool, template.clone())).collect()
    } else {
        vec![template]
    };
    parts.iter().try_for_each(|part| address::validate(&part.address))?;
    Ok(parts)
}

/// Returns the addresses that the fix would have as a MachineConfig, whatever its kind is now.
pub fn machine_config_addresses(index: &Index, remediation: &ComplianceRemediation) -> Vec<Address> {
    let (api_version, kind) = (machine::API_VERSION.into(), "MachineConfig".into());
    let address = Address { api_version, kind, ..Address::default() };
    let blank = Part { address, fields: Fields::new(), at_creation: Fields::new() };
    machine_config_parts(index, remediation, blank).into_iter().flatten().map(|part| part.address).collect()
}

fn into_fields(object: Value) -> Fields {
    if let Value::Object(fields) = object { fields } else { Fields::new() }
}

/// Returns the fields that a fix may set, which excludes owners, finalizers and Stanchion's annotations.
fn settable_fields(payload: &Value) -> Fields {
    let mut settable_fields = into_fields(payload.clone());
    settable_fields.retain(|key, _| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    for section in ["labels", "annotations"] {
        let entries = payload["metadata"][section].as_object().into_iter().flatten();
        for (key, value) in entries.filter(|(key, _)| *key != keys::PATCHES && *key != keys::REMEDIATION) {
            settable_fields.entry("metadata").or_insert(Value::Null)[section][key] = value.clone();
        }
    }
    settable_fields
}

/// Makes one MachineConfig part from `template` for each role that the fix must reach.
fn machine_config_parts(
    index: &Index,
    remediation: &ComplianceRemediation,
    template: Part,
) -> Result<Vec<Part>, TargetError> {
    let own_role = template.fields.get("metadata").and_then(|metadata| metadata["labels"][ROLE].as_str());
    let roles = match own_role {
        Some(role) if scan_name(remediation).is_empty() && suite_name(remediation).is_empty() => {
            vec![role.to_owned()]
        }
        _ => scanned_pools(index, remediation)?.into_iter().map(|(_, role)| role).collect(),
    };
    let scan = index.scan(scan_name(remediation));
    let for_all = scan.is_some_and(|scan| without_os_label(&scan.spec.node_selector).is_empty());
    let part = |role: String| {
        let mut part = template.clone();
        // The role goes in front, so that fixes merge in the same order in every pool.
        let prefix = if for_all && role != WORKER { format!("{role}.") } else { String::new() };
        part.address.name = names::fit(&format!("75-{prefix}{}", name(remediation)), 253);
        part.address.namespace.clear();
        part.fields.entry("metadata").or_insert(Value::Null)["labels"][ROLE] = role.into();
        part
    };
    Ok(roles.into_iter().map(part).collect())
}

/// Points `part` at the pool's last KubeletConfig, which is the only one that takes effect.
fn kubelet_config_part(world: &World, pool: &MachineConfigPool, mut part: Part) -> Part {
    let rank = |name: &str| match name.strip_prefix("99-")?.split_once("-generated-kubelet")? {
        // A custom pool also lists the worker pool's, which is not its own to change.
        (owner, _) if owner != pool.name() => None,
        (_, "") => Some(0),
        (_, number) => number.strip_prefix('-')?.parse::<u32>().ok(),
    };
    let sources = pool.spec.configuration.source.iter();
    let generated = sources.filter_map(|source| Some((rank(&source.name)?, &source.name)));
    let owner = generated.max().and_then(|(_, name)| {
        let owners = world.machine_configs.get(name)?["metadata"]["ownerReferences"].as_array()?;
        owners.iter().find(|owner| owner["kind"] == "KubeletConfig")?["name"].as_str()
    });
    part.address.name =
        owner.map_or_else(|| format!("compliance-operator-kubelet-{}", pool.name()), Into::into);
    part.address.namespace.clear();
    let selector = json!({"matchLabels": {format!("{POOL_LABEL_PREFIX}{}", pool.name()): ""}});
    part.at_creation.insert("spec".into(), json!({"machineConfigPoolSelector": selector}));
    part
}

/// Returns the pools that the remediation's scan covers, each with the MachineConfig role that it selects.
fn scanned_pools<'a>(
    index: &Index<'a>,
    remediation: &ComplianceRemediation,
) -> Result<Vec<(&'a MachineConfigPool, String)>, TargetError> {
    let world = index.world;
    if let Some(obstacle) = &world.machine_obstacle {
        return Err(TargetError::PoolsUnavailable(obstacle.message().into()));
    }
    let scan = index.scan(scan_name(remediation)).ok_or(TargetError::NoScan)?;
    let nodes = without_os_label(&scan.spec.node_selector);
    let mut chosen: Vec<(&MachineConfigPool, String)> = Vec::new();
    if nodes.is_empty() {
        for pool in world.pools.iter().sorted_by_key(|pool| (pool.name() != WORKER, pool.name())) {
            if !chosen.iter().any(|(_, role)| selects_role(pool, role)) {
                chosen.extend(role_for(pool, &nodes).map(|role| (pool, role)));
            }
        }
    } else {
        let exact =
            world.pools.iter().find(|pool| without_os_label(&pool.spec.node_selector.match_labels) == nodes);
        // Outside OpenShift the master pool's nodes have the role control-plane.
        let master = machine::pool_of(&nodes, &world.pools).ok().flatten();
        let pool = exact.or(master.filter(|pool| pool.name() == MASTER && nodes.len() == 1));
        chosen.extend(pool.and_then(|pool| Some((pool, role_for(pool, &nodes)?))));
    }
    if chosen.is_empty() {
        return Err(TargetError::NoPool(json!(nodes), name(scan).into()));
    }
    Ok(chosen)
}

/// Drops the operating system's label, since scans and pools only ever cover Linux nodes.
fn without_os_label(labels: &Labels) -> Labels {
    labels.iter().filter(|(key, _)| *key != "kubernetes.io/os").map(|(a, b)| (a.clone(), b.clone())).collect()
}

pub fn selects_role(pool: &MachineConfigPool, role: &str) -> bool {
    pool.spec.machine_config_selector.matches(&[(ROLE.into(), role.into())].into())
}

/// Picks a role that the pool selects. Another pool never gets `worker`, which would reach unscanned nodes.
fn role_for(pool: &MachineConfigPool, nodes: &Labels) -> Option<String> {
    let configs = &pool.spec.machine_config_selector;
    let in_expressions = configs.match_expressions.iter().flat_map(|requirement| &requirement.values);
    let listed = configs.match_labels.values().chain(in_expressions);
    let scanned = nodes.keys().filter_map(|key| key.strip_prefix(keys::NODE_ROLE_PREFIX));
    let mut roles = scanned.chain([pool.name()]).chain(listed.map(String::as_str));
    roles.find(|role| selects_role(pool, role) && (*role != WORKER || pool.name() == WORKER)).map(Into::into)
}
