//! The `--kinds` setting: which kinds are searched for protected objects.

use std::str::FromStr;

use crate::catalog::{CLAIMS, DEFINITIONS, Kind, NAMESPACES, PODS, VOLUMES};

/// The kinds in which the guard looks for protected objects and their owners. It needs the right
/// to read them.
#[derive(Clone, Debug)]
pub struct SearchedKinds(Vec<String>);

/// The guard must read these anyway, for `Cascading`, evictions and claims.
const ALWAYS_SEARCHED: [&str; 5] = [NAMESPACES, DEFINITIONS, PODS, CLAIMS, VOLUMES];

/// The API server has no cache of Events, so each search would read them all from etcd.
const NEVER_SEARCHED: [&str; 2] = ["events", "events.events.k8s.io"];

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is none of *, *.GROUP, RESOURCE.GROUP or a core RESOURCE")]
pub struct InvalidPattern(String);

impl FromStr for SearchedKinds {
    type Err = InvalidPattern;

    fn from_str(list: &str) -> Result<Self, InvalidPattern> {
        let patterns: Vec<_> = list.split([',', ' ', '\n', '\r']).filter(|word| !word.is_empty()).collect();
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        match patterns.iter().find(|word| **word != "*" && !is_name(word.strip_prefix("*.").unwrap_or(word)))
        {
            Some(wrong) => Err(InvalidPattern((*wrong).to_owned())),
            None => Ok(Self(patterns.into_iter().map(str::to_ascii_lowercase).collect())),
        }
    }
}

impl SearchedKinds {
    /// Whether a resource such as `deployments.apps` is searched.
    pub fn includes_resource(&self, resource: &str) -> bool {
        ALWAYS_SEARCHED.contains(&resource)
            || !NEVER_SEARCHED.contains(&resource) && self.0.iter().any(|pattern| matches(pattern, resource))
    }

    /// Whether the kind is searched, and has the verbs that searching needs.
    pub fn includes(&self, kind: &Kind) -> bool {
        ["list", "watch", "delete"].iter().all(|verb| kind.has_verb(verb))
            && self.includes_resource(&kind.resource())
    }

    /// The patterns that match no served resource: typos, or kinds that are not installed yet.
    pub fn unmatched(&self, served: &[String]) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|pattern| !served.iter().any(|resource| matches(pattern, resource)))
    }
}

fn matches(pattern: &str, resource: &str) -> bool {
    let group = resource.split_once('.').map(|(_, group)| group);
    pattern == "*" || pattern == resource || group.is_some() && pattern.strip_prefix("*.") == group
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_name_resources_and_whole_groups() {
        let kinds: SearchedKinds = "Services, *.example.com,deployments.apps,".parse().unwrap();
        for searched in ["services", "widgets.example.com", "deployments.apps", "pods"] {
            assert!(kinds.includes_resource(searched), "{searched}");
        }
        for other in
            ["secrets", "services.serving.knative.dev", "widgets.sub.example.com", "replicasets.apps"]
        {
            assert!(!kinds.includes_resource(other), "{other}");
        }
        assert!("apps/v1".parse::<SearchedKinds>().unwrap_err().to_string().contains("apps/v1"));
    }
}
