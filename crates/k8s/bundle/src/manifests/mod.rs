//! Turns fixes into manifests. A file is named after its Rule or remediation, never after the fix's content.

mod argocd;

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::{Value, json};
use stanchion_crds::{ComplianceRemediation, ComplianceScan, RemediationType, Rule, Variable, keys, names};
use stanchion_machine_config::keys::{POOL_LABEL_PREFIX, ROLE};
use stanchion_render::{Fix, Versions};

pub use self::argocd::add_argocd_hooks;

const DEFAULT_ROLES: [&str; 2] = ["worker", "master"];

#[derive(Debug, thiserror::Error)]
pub enum FixError {
    #[error("its fix is not a Kubernetes object")]
    NotAnObject,
    #[error(transparent)]
    Render(#[from] stanchion_render::InvalidFix),
}

/// One fix of a Rule or a remediation, with the conditions for applying it.
pub struct FixSource {
    pub name: String,
    pub object: Value,
    /// The roles of the nodes that were scanned, if it is known.
    roles: Vec<String>,
    has_dependencies: bool,
    /// Whether it is a policy for another operator to enforce.
    is_enforcement: bool,
    /// The variables that it needs and that nobody set.
    unset: Vec<String>,
    /// The version ranges that it needs, by annotation key. Empty for a remediation: its scan checked them.
    version_ranges: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Manifest {
    /// The file name, without its extension.
    pub file: String,
    pub objects: Vec<Value>,
    pub role: Option<String>,
    pub has_dependencies: bool,
}

impl FixSource {
    pub fn of_remediation(
        remediation: &ComplianceRemediation,
        scan: Option<&ComplianceScan>,
    ) -> Option<Self> {
        let labels = scan.into_iter().flat_map(|scan| scan.spec.node_selector.keys());
        let roles = labels.filter_map(|key| key.strip_prefix(keys::NODE_ROLE_PREFIX));
        Some(Self {
            name: remediation.name_any(),
            object: remediation.spec.current.object.clone().filter(is_object)?,
            roles: roles.map(Into::into).collect(),
            has_dependencies: remediation.annotations().keys().any(|key| key.contains("depends-on")),
            is_enforcement: remediation.spec.r#type == RemediationType::Enforcement,
            unset: variable_names(remediation.annotations().get(keys::UNSET_VALUE).map(String::as_str)),
            version_ranges: BTreeMap::new(),
        })
    }

    /// Renders a rule's fixes, and lists the variables left at their defaults. `tailored` is by Variable name.
    pub fn of_rule(
        rule: &Rule,
        variables: &[Variable],
        tailored: &[(String, String)],
    ) -> Result<(Vec<Self>, Vec<String>), FixError> {
        let objects: Vec<_> =
            rule.definition.available_fixes.iter().filter_map(|fix| fix.fix_object.as_ref()).collect();
        let bundle = rule.labels().get(keys::PROFILE_BUNDLE);
        let (mut values, mut set) = (BTreeMap::new(), Vec::new());
        let is_in_bundle = |variable: &&Variable| variable.labels().get(keys::PROFILE_BUNDLE) == bundle;
        for variable in variables.iter().filter(|_| !objects.is_empty()).filter(is_in_bundle) {
            let tailored_value =
                tailored.iter().find(|(name, _)| *name == variable.name_any()).map(|(_, value)| value);
            let id = stanchion_scap::short_id(&variable.id).to_owned();
            values.insert(id, tailored_value.unwrap_or(&variable.value).clone());
            set.extend(tailored_value.map(|_| names::slug(&variable.id)));
        }
        let (mut sources, mut used) = (Vec::new(), Vec::new());
        for (position, object) in objects.iter().enumerate() {
            let mut object = (*object).clone();
            if !is_object(&object) {
                return Err(FixError::NotAnObject);
            }
            used.extend(stanchion_render::fill_in(&mut object, &values)?);
            let annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
            let annotation =
                |name: &str| annotations.get(&format!("complianceascode.io/{name}")).and_then(Value::as_str);
            let kind = annotation("remediation-type");
            let mut unset = variable_names(annotation("value-input-required"));
            unset.retain(|name| !set.contains(name));
            let version_ranges = [("ocp-version", keys::OCP_VERSION), ("k8s-version", keys::K8S_VERSION)]
                .into_iter()
                .filter_map(|(name, key)| Some((key.to_owned(), annotation(name)?.to_owned())))
                .collect();
            let suffix = if objects.len() > 1 { format!("-{position}") } else { String::new() };
            sources.push(Self {
                name: rule.name_any() + &suffix,
                object,
                roles: Vec::new(),
                has_dependencies: annotations.keys().any(|key| key.contains("depends-on")),
                is_enforcement: kind.is_some_and(|kind| kind.eq_ignore_ascii_case("Enforcement")),
                unset,
                version_ranges,
            });
        }
        // A template that is not valid YAML was stored already rendered, so the rule lists its variables.
        let stated = rule.annotations().get(keys::RULE_VARIABLE).filter(|_| !sources.is_empty());
        used.extend(stated.into_iter().flat_map(|list| list.split(',')).map(Into::into));
        used.retain(|name| !set.contains(name));
        used.sort();
        used.dedup();
        Ok((sources, used))
    }

    pub fn depends_on_versions(&self) -> bool {
        !self.version_ranges.is_empty()
    }

    /// Why the operator would not apply it to a cluster of these versions.
    pub fn why_not_applicable(&self, versions: &Versions) -> Option<String> {
        if !self.unset.is_empty() {
            let unset = self.unset.join(", ");
            return Some(format!("it needs a value for {unset}; set that in a TailoredProfile"));
        }
        Fix { annotations: self.version_ranges.clone(), ..Fix::default() }
            .suits(versions)
            .err()
            .map(|why| why.to_string())
    }

    /// Returns one manifest, or one for each role if the fix is a MachineConfig or KubeletConfig.
    pub fn manifests(&self, chosen_roles: &[String]) -> Vec<Manifest> {
        let manifest = |file, object, role| Manifest {
            file,
            objects: vec![object],
            role,
            has_dependencies: self.has_dependencies,
        };
        let kind = self.object["kind"].as_str().unwrap_or_default();
        if self.is_enforcement {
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

/// Whether this is a map whose metadata, labels, annotations and spec are maps or absent.
fn is_object(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let places = [metadata, &metadata["labels"], &metadata["annotations"], &object["spec"]];
    object.is_object() && places.iter().all(|place| place.is_object() || place.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_rule_with(annotation: &str, value: &str, tailored: &[(String, String)]) -> FixSource {
        let key = format!("complianceascode.io/{annotation}");
        let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {"annotations": {key: value}}});
        let mut rule = Rule::default();
        rule.metadata.name = Some("r".into());
        rule.definition.available_fixes = serde_json::from_value(json!([{"fixObject": object}])).unwrap();
        let mut variable =
            Variable { id: "xccdf_org.ssgproject.content_value_var_a".into(), ..Variable::default() };
        variable.metadata.name = Some("b-var-a".into());
        FixSource::of_rule(&rule, &[variable], tailored).unwrap().0.remove(0)
    }

    #[test]
    fn a_fix_is_only_for_its_versions() {
        let versions = Versions { openshift: Some("4.16.1".into()), kubernetes: Some("v1.29.0".into()) };
        let why_not_applicable = |annotation: &str, range: &str| {
            of_rule_with(annotation, range, &[]).why_not_applicable(&versions)
        };
        assert_eq!(why_not_applicable("ocp-version", ">=4.13.0"), None);
        assert!(why_not_applicable("ocp-version", "<4.13.0").unwrap().contains("OpenShift <4.13.0"));
        assert!(why_not_applicable("k8s-version", ">=1.30.0").unwrap().contains("Kubernetes >=1.30.0"));
    }

    #[test]
    fn a_fix_waits_for_its_values() {
        let versions = Versions::default();
        let untailored = of_rule_with("value-input-required", "var_a", &[]);
        assert!(untailored.why_not_applicable(&versions).unwrap().contains("var-a"));
        let tailored = of_rule_with("value-input-required", "var_a", &[("b-var-a".into(), "5".into())]);
        assert_eq!(tailored.why_not_applicable(&versions), None);

        let mut remediation = ComplianceRemediation::default();
        remediation.metadata.name = Some("r".into());
        remediation.spec.current.object = Some(json!({"apiVersion": "v1", "kind": "A"}));
        remediation.annotations_mut().insert(keys::UNSET_VALUE.into(), "var-b".into());
        let source = FixSource::of_remediation(&remediation, None).unwrap();
        assert!(source.why_not_applicable(&versions).unwrap().contains("var-b"));
    }
}
