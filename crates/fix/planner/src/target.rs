//! Which objects a remediation's payload goes into.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};
use stanchion_crds::{Address, ComplianceRemediation, keys, names};
use stanchion_machine_config::keys::{POOL_LABEL_PREFIX, ROLE};
use stanchion_machine_config::{self as machine, Labels, MASTER, MachineConfigPool, WORKER};

use crate::object::{Fields, Part};
use crate::remediation;
use crate::world::{Index, World, is_engaged, name, scan_name, suite_name};

pub fn is_machine_config(address: &Address) -> bool {
    address.kind == "MachineConfig" && address.group() == machine::GROUP
}

pub fn is_kubelet_config(address: &Address) -> bool {
    address.kind == "KubeletConfig" && address.group() == machine::GROUP
}

/// The objects that a plan for this world will ask about. Every address is safe to put in a URL.
pub fn wanted_objects(world: &World) -> BTreeSet<Address> {
    let index = Index::new(world);
    let mut wanted = BTreeSet::new();
    for remediation in remediation::intended(&index).iter().filter(|it| is_engaged(it)) {
        wanted.extend(parts(&index, remediation).into_iter().flatten().map(|part| part.address));
        wanted.extend(remediation.status.objects.iter().map(|object| object.address.clone()));
        wanted.extend(remediation::needed_objects(remediation).into_iter().flatten());
    }
    wanted.retain(|address| check(address).is_ok());
    wanted
}

/// The outdated payload stays in force until it is cleared.
pub fn payload(remediation: &ComplianceRemediation) -> Option<&Value> {
    remediation.spec.outdated.object.as_ref().or(remediation.spec.current.object.as_ref())
}

pub fn parts(index: &Index, remediation: &ComplianceRemediation) -> Result<Vec<Part>, String> {
    let payload = payload(remediation).ok_or("spec.current.object is empty")?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let address = Address {
        api_version: text(&payload["apiVersion"]),
        kind: text(&payload["kind"]),
        namespace: text(&payload["metadata"]["namespace"]),
        name: text(&payload["metadata"]["name"]),
    };
    let labels: Labels = remediation
        .labels()
        .clone()
        .into_iter()
        .filter(|(key, _)| [keys::SUITE, keys::SCAN_NAME].contains(&&**key))
        .collect();
    let at_creation = fields(json!({"metadata": {"labels": labels}}));
    let template = Part { address, fields: settable(payload), at_creation };

    let parts = if is_machine_config(&template.address) {
        machine_configs(index, remediation, template)?
    } else if is_kubelet_config(&template.address) {
        let pools = pools(index, remediation)?;
        pools.into_iter().map(|(pool, _)| kubelet_config(index.world, pool, template.clone())).collect()
    } else {
        vec![template]
    };
    parts.iter().try_for_each(|part| check(&part.address))?;
    Ok(parts)
}

/// Where the fix would be as a MachineConfig, whatever its kind is now.
pub fn own_machine_configs(index: &Index, remediation: &ComplianceRemediation) -> Vec<Address> {
    let address = Address {
        api_version: machine::API_VERSION.into(),
        kind: "MachineConfig".into(),
        ..Address::default()
    };
    let blank = Part { address, fields: Fields::new(), at_creation: Fields::new() };
    machine_configs(index, remediation, blank).into_iter().flatten().map(|part| part.address).collect()
}

fn fields(object: Value) -> Fields {
    if let Value::Object(fields) = object { fields } else { Fields::new() }
}

/// Content has no say in owners, finalizers or Stanchion's own records.
fn settable(payload: &Value) -> Fields {
    let mut settable = fields(payload.clone());
    settable.retain(|key, _| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    for section in ["labels", "annotations"] {
        let entries = payload["metadata"][section].as_object().into_iter().flatten();
        for (key, value) in
            entries.filter(|(key, _)| ![keys::PATCHES, keys::REMEDIATION].contains(&key.as_str()))
        {
            settable.entry("metadata").or_insert(Value::Null)[section][key] = value.clone();
        }
    }
    settable
}

/// Refuses what could make a request go to another place than the object's.
pub fn check(address: &Address) -> Result<(), String> {
    let Address { api_version, kind, namespace, name } = address;
    let segments: Vec<_> = api_version.split('/').collect();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.:@".contains(letter);
    if segments.len() > 2 || !segments.into_iter().all(names::is_valid) {
        Err(format!("{api_version:?} is not an API version"))
    } else if !namespace.is_empty() && !names::is_valid(namespace) {
        Err(format!("{namespace:?} is not a namespace's name"))
    } else if name.is_empty() {
        Err(format!("the {kind} has no metadata.name"))
    } else if name.starts_with('.') || !name.chars().all(is_plain) {
        Err(format!("{name:?} is not an object's name"))
    } else {
        Ok(())
    }
}

fn machine_configs(
    index: &Index,
    remediation: &ComplianceRemediation,
    template: Part,
) -> Result<Vec<Part>, String> {
    let own_role = template.fields.get("metadata").and_then(|metadata| metadata["labels"][ROLE].as_str());
    let roles = match own_role {
        Some(role) if scan_name(remediation).is_empty() && suite_name(remediation).is_empty() => {
            vec![role.to_owned()]
        }
        _ => pools(index, remediation)?.into_iter().map(|(_, role)| role).collect(),
    };
    let for_all =
        index.scan(scan_name(remediation)).is_some_and(|it| selector(&it.spec.node_selector).is_empty());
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

/// Only a pool's last KubeletConfig counts, so the fix has to go into that one.
fn kubelet_config(world: &World, pool: &MachineConfigPool, mut part: Part) -> Part {
    let rank = |name: &str| match name.strip_prefix("99-")?.split_once("-generated-kubelet")? {
        // A custom pool also lists the worker pool's, which is not its own to change.
        (owner, _) if owner != pool.name() => None,
        (_, "") => Some(0),
        (_, number) => number.strip_prefix('-')?.parse::<u32>().ok(),
    };
    let generated = pool.spec.configuration.source.iter().filter_map(|it| Some((rank(&it.name)?, &it.name)));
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

/// The pools that the remediation's scan is of, each with the role that reaches it.
fn pools<'a>(
    index: &Index<'a>,
    remediation: &ComplianceRemediation,
) -> Result<Vec<(&'a MachineConfigPool, String)>, String> {
    let world = index.world;
    if let Some(obstacle) = &world.machine_obstacle {
        return Err(obstacle.message().into());
    }
    let scan = index.scan(scan_name(remediation)).ok_or_else(|| {
        format!("the label {} names no scan, whose nodeSelector would choose the pool", keys::SCAN_NAME)
    })?;
    let nodes = selector(&scan.spec.node_selector);
    let mut chosen: Vec<(&MachineConfigPool, String)> = Vec::new();
    if nodes.is_empty() {
        let mut pools: Vec<_> = world.pools.iter().collect();
        pools.sort_by_key(|pool| (pool.name() != WORKER, pool.name()));
        for pool in pools {
            if !chosen.iter().any(|(_, role)| takes(pool, role)) {
                chosen.extend(role(pool, &nodes).map(|role| (pool, role)));
            }
        }
    } else {
        let exact = world.pools.iter().find(|pool| selector(&pool.spec.node_selector.match_labels) == nodes);
        // Outside OpenShift the master pool's nodes have the role control-plane.
        let master = machine::pool_of(&nodes, &world.pools).ok().flatten();
        let pool = exact.or(master.filter(|pool| pool.name() == MASTER && nodes.len() == 1));
        chosen.extend(pool.and_then(|pool| Some((pool, role(pool, &nodes)?))));
    }
    if chosen.is_empty() {
        return Err(format!(
            "no MachineConfigPool selects MachineConfigs by role and has the nodeSelector.matchLabels {} of the scan {}",
            json!(nodes),
            name(scan)
        ));
    }
    Ok(chosen)
}

/// Scans and pools are of Linux nodes whether or not they say so.
fn selector(labels: &Labels) -> Labels {
    labels.iter().filter(|(key, _)| *key != "kubernetes.io/os").map(|(a, b)| (a.clone(), b.clone())).collect()
}

pub fn takes(pool: &MachineConfigPool, role: &str) -> bool {
    pool.spec.machine_config_selector.matches(&[(ROLE.into(), role.into())].into())
}

/// Never `worker` for another pool, or the fix would reach nodes that were not scanned.
fn role(pool: &MachineConfigPool, nodes: &Labels) -> Option<String> {
    let configs = &pool.spec.machine_config_selector;
    let listed =
        configs.match_labels.values().chain(configs.match_expressions.iter().flat_map(|it| &it.values));
    let scanned = nodes.keys().filter_map(|key| key.strip_prefix(keys::NODE_ROLE_PREFIX));
    let mut roles = scanned.chain([pool.name()]).chain(listed.map(String::as_str));
    roles.find(|role| takes(pool, role) && (*role != WORKER || pool.name() == WORKER)).map(Into::into)
}
