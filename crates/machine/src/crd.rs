//! The CustomResourceDefinitions that are installed when pools are on.

use kube::Resource;
use schemars::JsonSchema;
use serde_json::{Value, json};
use stanchion_api::{keys::SCHEMA, names};

use crate::{GROUP, MachineConfig, MachineConfigPool, keys};

/// Each is marked with a digest of itself, which also tells it from the Machine Config Operator's.
pub fn definitions() -> Vec<Value> {
    let column =
        |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let condition =
        |name| column(name, "string", &format!(".status.conditions[?(@.type==\"{name}\")].status"));
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let generator = format!(".metadata.annotations.{}", keys::GENERATED_BY.replace('.', "\\."));
    vec![
        definition::<MachineConfig>(
            "mc",
            &[
                column("GeneratedByController", "string", &generator),
                column("IgnitionVersion", "string", ".spec.config.ignition.version"),
                age.clone(),
            ],
        ),
        definition::<MachineConfigPool>(
            "mcp",
            &[
                column("Config", "string", ".status.configuration.name"),
                condition("Updated"),
                condition("Updating"),
                condition("Degraded"),
                column("MachineCount", "number", ".status.machineCount"),
                column("ReadyMachineCount", "number", ".status.readyMachineCount"),
                column("UpdatedMachineCount", "number", ".status.updatedMachineCount"),
                column("DegradedMachineCount", "number", ".status.degradedMachineCount"),
                age,
            ],
        ),
    ]
}

fn definition<K: Resource<DynamicType = ()> + JsonSchema>(short_name: &str, columns: &[Value]) -> Value {
    let (kind, plural, schema) = (K::kind(&()), K::plural(&()), stanchion_api::schema::<K>());
    let mut version =
        json!({"name": "v1", "served": true, "storage": true, "additionalPrinterColumns": columns});
    if schema["properties"]["status"].is_object() {
        version["subresources"] = json!({"status": {}});
    }
    version["schema"] = json!({"openAPIV3Schema": schema});
    let names = json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural,
        "singular": kind.to_lowercase(), "shortNames": [short_name]});
    let mut spec = json!({"group": GROUP, "names": names, "scope": "Cluster", "versions": [version]});
    spec.sort_all_objects();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "annotations": {SCHEMA: names::sha256(spec.to_string().as_bytes())},
            "name": format!("{plural}.{GROUP}"),
        },
        "spec": spec,
    })
}
