//! The CustomResourceDefinitions that are installed when pools are on.

use serde_json::{Value, json};
use stanchion_crds::definition;

use crate::{MachineConfig, MachineConfigPool, keys};

/// Returns both definitions. Their digest annotation distinguishes them from the Machine Config Operator's.
pub fn definitions() -> Vec<Value> {
    let column =
        |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let condition =
        |name| column(name, "string", &format!(".status.conditions[?(@.type==\"{name}\")].status"));
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let generator = format!(".metadata.annotations.{}", keys::GENERATED_BY.replace('.', "\\."));
    let config_columns = [
        column("GeneratedByController", "string", &generator),
        column("IgnitionVersion", "string", ".spec.config.ignition.version"),
        age.clone(),
    ];
    let pool_columns = [
        column("Config", "string", ".status.configuration.name"),
        condition("Updated"),
        condition("Updating"),
        condition("Degraded"),
        column("MachineCount", "number", ".status.machineCount"),
        column("ReadyMachineCount", "number", ".status.readyMachineCount"),
        column("UpdatedMachineCount", "number", ".status.updatedMachineCount"),
        column("DegradedMachineCount", "number", ".status.degradedMachineCount"),
        age,
    ];
    vec![
        definition::<MachineConfig>("Cluster", &["mc"], &config_columns),
        definition::<MachineConfigPool>("Cluster", &["mcp"], &pool_columns),
    ]
}
