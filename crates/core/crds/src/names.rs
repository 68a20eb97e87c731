//! How objects are named.

use stanchion_model::sha256;
use uuid::Uuid;

/// The longest label value, and so the longest name of a bundle, suite or scan.
pub const MAX_LABEL: usize = 63;
const MAX_NAME: usize = 253;

pub const VALUE_PREFIX: &str = "xccdf_org.ssgproject.content_value_";
pub const TAILORED_PROFILE_PREFIX: &str = "xccdf_compliance.openshift.io_profile_";
const ID_PREFIXES: [&str; 5] = [
    "xccdf_org.ssgproject.content_rule_",
    "xccdf_org.ssgproject.content_profile_",
    VALUE_PREFIX,
    "xccdf_dev.stanchion_rule_",
    "xccdf_dev.stanchion_profile_",
];

/// The part of an XCCDF id that goes into names.
pub fn slug(id: &str) -> String {
    let short = ID_PREFIXES.iter().find_map(|prefix| id.strip_prefix(prefix)).unwrap_or(id);
    short.replace('_', "-").to_lowercase()
}

/// Names the object that `owner` (a bundle or a scan) has for an XCCDF id.
pub fn child(owner: &str, id: &str) -> String {
    fit(&format!("{owner}-{}", slug(id)), MAX_NAME)
}

/// The name of the scan that a binding makes for a profile and, on nodes, a role.
pub fn scan(profile: &str, role: Option<&str>) -> String {
    match role {
        None => fit(profile, MAX_LABEL),
        Some("@all") => fit(&format!("{profile}-a-all"), MAX_LABEL),
        Some(role) => fit(&format!("{profile}-{role}"), MAX_LABEL),
    }
}

pub fn tailoring_config_map(tailored_profile: &str) -> String {
    fit(&format!("{tailored_profile}-tp"), MAX_NAME)
}

/// Returns `name` if it is a valid object name within `limit`. Otherwise it shortens and cleans the name, and
/// appends a hash so that different names stay different.
pub fn fit(name: &str, limit: usize) -> String {
    if name.len() <= limit && is_valid(name) {
        return name.into();
    }
    let hash = &sha256(name.as_bytes())[..10];
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = name.chars().map(plain).take(limit - hash.len() - 1).collect();
    format!("{}-{hash}", stem.trim_end_matches('-')).trim_start_matches('-').into()
}

/// Whether `name` is spelled as Kubernetes wants an object's name (a DNS subdomain).
pub fn is_valid(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.split('.').all(|part| {
            !part.is_empty()
                && !part.starts_with('-')
                && !part.ends_with('-')
                && part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        })
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidName {
    #[error("the {0} name {1:?} has {n} characters, but is used as a label: give it at most {MAX_LABEL}", n = .1.len())]
    TooLong(&'static str, String),
    #[error("{1:?} is not a valid {0} name: use lower-case letters, digits, '-' and '.'")]
    Spelling(&'static str, String),
}

/// Refuses a name that cannot be the value of the label that ties results to it.
pub fn check_label(kind: &'static str, name: &str) -> Result<(), InvalidName> {
    if name.len() > MAX_LABEL {
        return Err(InvalidName::TooLong(kind, name.into()));
    }
    if is_valid(name) { Ok(()) } else { Err(InvalidName::Spelling(kind, name.into())) }
}

pub fn profile_guid(product: &str, profile_id: &str) -> String {
    guid(&format!("{product}-{profile_id}"))
}

/// Derives a stable UUID from a name.
pub fn guid(name: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_DNS, name.as_bytes()).to_string()
}

/// The Lease by which the operator's replicas elect a leader.
pub const OPERATOR_LEASE: &str = "stanchion-operator";
/// The Secret with the operator's serving certificate.
pub const OPERATOR_TLS_SECRET: &str = "stanchion-operator-tls";

/// Lists up to twenty names for a message, and then says how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 20;
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_the_ones_users_know() {
        assert_eq!(
            child("rhcos4", "xccdf_org.ssgproject.content_rule_no_Empty_passwords"),
            "rhcos4-no-empty-passwords"
        );
        assert_eq!(scan("ocp4-cis-node", Some("@all")), "ocp4-cis-node-a-all");
        assert_eq!(
            profile_guid("redhat_enterprise_linux_coreos_4", "xccdf_org.ssgproject.content_profile_moderate"),
            "eceb9af0-17d4-5c59-9b17-07cfd22a3ba1"
        );
    }

    #[test]
    fn long_scan_names_stay_apart() {
        let profile = "p".repeat(70);
        assert_ne!(scan(&profile, Some("master")), scan(&profile, Some("worker")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn anything_can_be_made_a_label(name in "[a-zA-Z0-9é_. -]{0,90}") {
            let fitted = fit(&name, MAX_LABEL);
            prop_assert_eq!(check_label("scan", &fitted), Ok(()));
            prop_assert_eq!(fit(&fitted, MAX_LABEL), fitted);
        }
    }
}
