use std::str::FromStr;

use crate::cluster::{CLAIMS, DEFINITIONS, Kind, NAMESPACES, PODS, VOLUMES};

/// The kinds in which the guard looks for protected objects and their owners. It needs the right
/// to read them.
#[derive(Clone, Debug)]
pub struct SearchedKinds(Vec<String>);

/// `Cascading`, evictions and claims need these read anyway.
const ALWAYS: [&str; 5] = [NAMESPACES, DEFINITIONS, PODS, CLAIMS, VOLUMES];

/// The API server has no cache of Events, so each search would read them all from etcd.
const NEVER: [&str; 2] = ["events", "events.events.k8s.io"];

impl FromStr for SearchedKinds {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let patterns: Vec<_> = list.split([',', ' ', '\n', '\r']).filter(|it| !it.is_empty()).collect();
        let is_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        match patterns.iter().find(|it| **it != "*" && !is_name(it.strip_prefix("*.").unwrap_or(it))) {
            Some(wrong) => Err(format!("{wrong:?} is none of *, *.GROUP, RESOURCE.GROUP or a core RESOURCE")),
            None => Ok(Self(patterns.into_iter().map(str::to_ascii_lowercase).collect())),
        }
    }
}

impl SearchedKinds {
    /// Takes a name such as `deployments.apps`.
    pub(crate) fn names(&self, resource: &str) -> bool {
        ALWAYS.contains(&resource)
            || !NEVER.contains(&resource) && self.0.iter().any(|pattern| matches(pattern, resource))
    }

    pub(crate) fn includes(&self, kind: &Kind) -> bool {
        ["list", "watch", "delete"].iter().all(|verb| kind.has_verb(verb)) && self.names(&kind.resource())
    }

    /// Typos, or kinds that are yet to be installed.
    pub(crate) fn unmatched(&self, served: &[String]) -> impl Iterator<Item = &String> {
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
            assert!(kinds.names(searched), "{searched}");
        }
        for other in
            ["secrets", "services.serving.knative.dev", "widgets.sub.example.com", "replicasets.apps"]
        {
            assert!(!kinds.names(other), "{other}");
        }
        assert!("apps/v1".parse::<SearchedKinds>().unwrap_err().contains("apps/v1"));
    }
}
