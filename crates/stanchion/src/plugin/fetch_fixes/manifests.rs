//! From a fix to objects that can be applied. A file is named after the Rule or remediation, never after
//! anything in the fix.

use std::collections::BTreeMap;

use anyhow::ensure;
use kube::ResourceExt;
use serde_json::{Value, json};
use stanchion_crds::{ComplianceRemediation, ComplianceScan, RemediationType, Rule, Variable, keys, names};
use stanchion_machine_config::keys::{POOL_LABEL_PREFIX, ROLE};
use stanchion_render::{Fix, Versions};

const DEFAULT_ROLES: [&str; 2] = ["worker", "master"];

pub struct Source {
    pub name: String,
    pub object: Value,
    /// The roles of the nodes that were scanned, if it is known.
    roles: Vec<String>,
    has_dependencies: bool,
    /// A policy for another operator to enforce.
    enforces: bool,
    /// The variables that it needs and that nobody set.
    unset: Vec<String>,
    /// The versions that it is for, under a remediation's keys. A scan has already chosen by them.
    ranges: BTreeMap<String, String>,
}

pub struct Manifest {
    /// Without its extension.
    pub file: String,
    pub objects: Vec<Value>,
    pub role: Option<String>,
    pub has_dependencies: bool,
}

impl Source {
    pub fn of_remediation(
        remediation: &ComplianceRemediation,
        scan: Option<&ComplianceScan>,
    ) -> Option<Self> {
        let labels = scan.into_iter().flat_map(|scan| scan.spec.node_selector.keys());
        Some(Self {
            name: remediation.name_any(),
            object: remediation.spec.current.object.clone().filter(is_object)?,
            roles: labels
                .filter_map(|key| key.strip_prefix(keys::NODE_ROLE_PREFIX))
                .map(Into::into)
                .collect(),
            has_dependencies: remediation.annotations().keys().any(|key| key.contains("depends-on")),
            enforces: remediation.spec.r#type == RemediationType::Enforcement,
            unset: variable_names(remediation.annotations().get(keys::UNSET_VALUE).map(String::as_str)),
            ranges: BTreeMap::new(),
        })
    }

    /// Also gives the variables whose defaults it took. `tailored` holds values by the Variable's name.
    pub fn of_rule(
        rule: &Rule,
        variables: &[Variable],
        tailored: &[(String, String)],
    ) -> anyhow::Result<(Vec<Self>, Vec<String>)> {
        let objects: Vec<_> =
            rule.definition.available_fixes.iter().filter_map(|fix| fix.fix_object.as_ref()).collect();
        let bundle = rule.labels().get(keys::PROFILE_BUNDLE);
        let (mut values, mut set) = (BTreeMap::new(), Vec::new());
        for variable in variables
            .iter()
            .filter(|it| !objects.is_empty() && it.labels().get(keys::PROFILE_BUNDLE) == bundle)
        {
            let own = tailored.iter().find(|(name, _)| *name == variable.name_any()).map(|(_, value)| value);
            values.insert(
                stanchion_scap::short_id(&variable.id).to_owned(),
                own.unwrap_or(&variable.value).clone(),
            );
            set.extend(own.map(|_| names::slug(&variable.id)));
        }
        let (mut sources, mut used) = (Vec::new(), Vec::new());
        for (position, object) in objects.iter().enumerate() {
            let mut object = (*object).clone();
            ensure!(is_object(&object), "its fix is not a Kubernetes object");
            used.extend(stanchion_render::fill_in(&mut object, &values)?);
            let notes = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
            let note = |name: &str| notes.get(&format!("complianceascode.io/{name}")).and_then(Value::as_str);
            let kind = note("remediation-type");
            let mut unset = variable_names(note("value-input-required"));
            unset.retain(|name| !set.contains(name));
            let ranges = [("ocp-version", keys::OCP_VERSION), ("k8s-version", keys::K8S_VERSION)]
                .into_iter()
                .filter_map(|(name, key)| Some((key.to_owned(), note(name)?.to_owned())))
                .collect();
            sources.push(Self {
                name: if objects.len() > 1 {
                    format!("{}-{position}", rule.name_any())
                } else {
                    rule.name_any()
                },
                object,
                roles: Vec::new(),
                has_dependencies: notes.keys().any(|key| key.contains("depends-on")),
                enforces: kind.is_some_and(|kind| kind.eq_ignore_ascii_case("Enforcement")),
                unset,
                ranges,
            });
        }
        used.retain(|name| !set.contains(name));
        // A fix that is YAML only once it is rendered was stored with the defaults in it.
        let stated = rule.annotations().get(keys::RULE_VARIABLE).filter(|_| !sources.is_empty());
        used.extend(
            stated
                .into_iter()
                .flat_map(|it| it.split(','))
                .filter(|it| !set.iter().any(|set| set == it))
                .map(Into::into),
        );
        used.sort();
        used.dedup();
        Ok((sources, used))
    }

    pub fn depends_on_versions(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// Why the operator would not apply it to a cluster of these versions.
    pub fn obstacle(&self, versions: &Versions) -> Option<String> {
        if !self.unset.is_empty() {
            return Some(format!(
                "it needs a value for {}; set that in a TailoredProfile",
                self.unset.join(", ")
            ));
        }
        Fix { annotations: self.ranges.clone(), ..Fix::default() }
            .suits(versions)
            .err()
            .map(|why| why.to_string())
    }

    pub fn manifests(&self, chosen_roles: &[String]) -> Vec<Manifest> {
        let manifest = |file, object, role| Manifest {
            file,
            objects: vec![object],
            role,
            has_dependencies: self.has_dependencies,
        };
        let kind = self.object["kind"].as_str().unwrap_or_default();
        if self.enforces {
            return Vec::new();
        }
        if !matches!(kind, "MachineConfig" | "KubeletConfig") {
            let mut object = self.object.clone();
            if !object["metadata"]["name"].is_string() {
                object["metadata"]["name"] = self.name.as_str().into();
            }
            return vec![manifest(self.name.clone(), object, None)];
        }
        let default_roles = DEFAULT_ROLES.map(String::from);
        let roles =
            [chosen_roles, &self.roles].into_iter().find(|roles| !roles.is_empty()).unwrap_or(&default_roles);
        let for_role = |role: &String| {
            let (file, mut object) = (format!("{role}-{}", self.name), self.object.clone());
            object["metadata"]["name"] = names::fit(&format!("75-{file}"), 253).into();
            match kind {
                "MachineConfig" => object["metadata"]["labels"][ROLE] = role.as_str().into(),
                _ => {
                    object["spec"]["machineConfigPoolSelector"] =
                        json!({"matchLabels": {format!("{POOL_LABEL_PREFIX}{role}"): ""}})
                }
            }
            manifest(file, object, Some(role.clone()))
        };
        roles.iter().filter(|role| names::is_valid(role)).map(for_role).collect()
    }
}

fn variable_names(list: Option<&str>) -> Vec<String> {
    let listed = list.unwrap_or_default().split(',').map(str::trim);
    listed.filter(|name| !name.is_empty()).map(|name| name.replace('_', "-")).collect()
}

/// Whether the places that are written to above are maps, or missing.
fn is_object(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let places = [metadata, &metadata["labels"], &metadata["annotations"], &object["spec"]];
    object.is_object() && places.iter().all(|place| place.is_object() || place.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_rule_with(annotation: &str, value: &str, tailored: &[(String, String)]) -> Source {
        let key = format!("complianceascode.io/{annotation}");
        let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {"annotations": {key: value}}});
        let mut rule = Rule::default();
        rule.metadata.name = Some("r".into());
        rule.definition.available_fixes = serde_json::from_value(json!([{"fixObject": object}])).unwrap();
        let mut variable =
            Variable { id: "xccdf_org.ssgproject.content_value_var_a".into(), ..Variable::default() };
        variable.metadata.name = Some("b-var-a".into());
        Source::of_rule(&rule, &[variable], tailored).unwrap().0.remove(0)
    }

    #[test]
    fn a_fix_is_only_for_its_versions() {
        let versions = Versions { openshift: Some("4.16.1".into()), kubernetes: Some("v1.29.0".into()) };
        let obstacle =
            |annotation: &str, range: &str| of_rule_with(annotation, range, &[]).obstacle(&versions);
        assert_eq!(obstacle("ocp-version", ">=4.13.0"), None);
        assert!(obstacle("ocp-version", "<4.13.0").unwrap().contains("OpenShift <4.13.0"));
        assert!(obstacle("k8s-version", ">=1.30.0").unwrap().contains("Kubernetes >=1.30.0"));
    }

    #[test]
    fn a_fix_waits_for_its_values() {
        let versions = Versions::default();
        let untailored = of_rule_with("value-input-required", "var_a", &[]);
        assert!(untailored.obstacle(&versions).unwrap().contains("var-a"));
        let tailored = of_rule_with("value-input-required", "var_a", &[("b-var-a".into(), "5".into())]);
        assert_eq!(tailored.obstacle(&versions), None);

        let mut remediation = ComplianceRemediation::default();
        remediation.metadata.name = Some("r".into());
        remediation.spec.current.object = Some(json!({"apiVersion": "v1", "kind": "A"}));
        remediation.annotations_mut().insert(keys::UNSET_VALUE.into(), "var-b".into());
        let source = Source::of_remediation(&remediation, None).unwrap();
        assert!(source.obstacle(&versions).unwrap().contains("var-b"));
    }
}
