//! Finding the operator's objects by the names that people give them, with errors that say what to do.

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use stanchion_client::{Object, has_code};
pub use stanchion_client::{in_words, list_all};
use stanchion_crds::{ComplianceScan, ComplianceSuite, keys, names};

pub trait Namespaced: Object<Scope = NamespaceResourceScope> {}
impl<K: Object<Scope = NamespaceResourceScope>> Namespaced for K {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Scan,
    Suite,
    #[strum(to_string = "scansettingbinding")]
    Binding,
    Profile,
    TailoredProfile,
    Rule,
    #[strum(to_string = "complianceremediation")]
    Remediation,
    #[strum(to_string = "compliancecheckresult")]
    CheckResult,
}

impl Kind {
    /// Parses a kind as kubectl does: in any case, singular, plural or short, with or without its group.
    pub fn parse(word: &str) -> Option<Self> {
        let word = word.to_lowercase();
        let word = word.split('.').next().unwrap_or_default();
        Some(match word.strip_prefix("compliance").unwrap_or(word).trim_end_matches('s') {
            "scan" => Self::Scan,
            "suite" => Self::Suite,
            "scansettingbinding" | "binding" | "ssb" => Self::Binding,
            "profile" | "prof" => Self::Profile,
            "tailoredprofile" | "tp" | "tprof" => Self::TailoredProfile,
            "rule" => Self::Rule,
            "remediation" | "cr" | "rem" => Self::Remediation,
            "checkresult" | "ccr" => Self::CheckResult,
            _ => return None,
        })
    }
}

/// The kinds whose objects are a scan or a group of scans.
pub const SCAN_KINDS: [Kind; 3] = [Kind::Scan, Kind::Suite, Kind::Binding];

#[derive(Clone, Debug, PartialEq)]
pub struct ObjectName {
    pub kind: Kind,
    pub name: String,
}

impl ObjectName {
    /// Parses `KIND NAME` or `KIND/NAME`.
    pub fn parse(first: &str, second: Option<&str>, allowed: &[Kind]) -> anyhow::Result<Self> {
        let kinds = || allowed.iter().join(", ");
        let (word, name) = match (first.split_once('/'), second) {
            (Some(pair), None) => pair,
            (None, Some(name)) => (first, name),
            _ => bail!("give KIND NAME or KIND/NAME, where KIND is one of: {}", kinds()),
        };
        let kind = Kind::parse(word).filter(|kind| allowed.contains(kind));
        let kind = kind.with_context(|| format!("{word:?} is not one of: {}", kinds()))?;
        ensure!(names::is_valid(name), "{name:?} is not an object's name");
        Ok(Self { kind, name: name.into() })
    }

    /// Lists the scans that this scan, suite or binding consists of.
    pub async fn scan_names(&self, client: &Client) -> anyhow::Result<Vec<String>> {
        if self.kind == Kind::Scan {
            return Ok(vec![self.name.clone()]);
        }
        // A binding and its suite have the same name.
        let suite: ComplianceSuite = get(client, &self.name).await?;
        Ok(suite.spec.scans.into_iter().map(|scan| scan.name).filter(|name| names::is_valid(name)).collect())
    }

    pub async fn scans(&self, client: &Client) -> anyhow::Result<Vec<ComplianceScan>> {
        let mut scans = Vec::new();
        for name in self.scan_names(client).await? {
            scans.push(get(client, &name).await?);
        }
        Ok(scans)
    }
}

pub async fn find<K: Namespaced>(client: &Client, name: &str) -> anyhow::Result<Option<K>> {
    ensure!(names::is_valid(name), "{name:?} is not an object's name");
    Api::<K>::default_namespaced(client.clone()).get_opt(name).await.map_err(in_words)
}

/// Gets an object. If it does not exist, the error suggests similar names.
pub async fn get<K: Namespaced>(client: &Client, name: &str) -> anyhow::Result<K> {
    if let Some(object) = find(client, name).await? {
        return Ok(object);
    }
    let listed = Api::<K>::default_namespaced(client.clone()).list_metadata(&ListParams::default()).await;
    if listed.as_ref().is_err_and(|error| has_code(error, 404)) {
        let plural = K::plural(&());
        bail!("this cluster does not serve {plural}; install the operator, or choose another --context");
    }
    let others = listed.iter().flat_map(|list| &list.items).map(ResourceExt::name_any);
    let nearest = others.sorted_by_cached_key(|other| strsim::levenshtein(name, other)).take(3).join(", ");
    let advice = match nearest.is_empty() {
        true => "choose another with -n, such as openshift-compliance".into(),
        false => format!("the nearest names are {nearest}"),
    };
    let kind = K::kind(&()).trim_start_matches("Compliance").to_lowercase();
    bail!("there is no {kind} {name} in namespace {}; {advice}", client.default_namespace())
}

/// Lists the objects in the chosen namespace that match a label selector.
pub async fn list<K: Namespaced>(client: &Client, labels: &str) -> anyhow::Result<Vec<K>> {
    list_all(&Api::default_namespaced(client.clone()), labels).await.map_err(in_words)
}

pub async fn list_for_scan<K: Namespaced>(client: &Client, scan: &str) -> anyhow::Result<Vec<K>> {
    list(client, &format!("{}={}", keys::SCAN_NAME, names::fit(scan, names::MAX_LABEL))).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_spellings_name_one_object() {
        let expected = ObjectName { kind: Kind::Suite, name: "a".into() };
        for (first, second) in [
            ("suite/a", None),
            ("ComplianceSuites", Some("a")),
            ("compliancesuite.compliance.openshift.io/a", None),
        ] {
            assert_eq!(ObjectName::parse(first, second, &SCAN_KINDS).unwrap(), expected);
        }
        for (wrong, cause) in
            [("rule/a", "scan, suite"), ("suite/../a", "not an object's name"), ("a", "KIND/NAME")]
        {
            assert!(ObjectName::parse(wrong, None, &SCAN_KINDS).unwrap_err().to_string().contains(cause));
        }
    }
}
