//! Whether a fix suits this cluster and this scan.

use semver::{Version, VersionReq};
use stanchion_crds::{RemediationType, keys};

use crate::Fix;

/// The versions that a cluster reports.
#[derive(Clone, Debug, Default)]
pub struct Versions {
    pub kubernetes: Option<String>,
    pub openshift: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VersionMismatch {
    #[error("it needs {product} {range}, which this cluster is not")]
    OtherProduct { product: &'static str, range: String },
    #[error("it needs {product} {range}, and this is {version}")]
    OutOfRange { product: &'static str, range: String, version: String },
    #[error("{product} {version} cannot be compared with the range {range:?}")]
    Incomparable { product: &'static str, range: String, version: String },
}

impl Fix {
    /// Whether a scan with this `remediationEnforcement` setting creates a remediation for the fix.
    pub fn is_wanted(&self, enforcement: &str) -> bool {
        let own_type =
            self.annotations.get(keys::ENFORCEMENT_TYPE).filter(|own| !own.is_empty() && *own != "off");
        self.r#type == RemediationType::Configuration
            || enforcement.eq_ignore_ascii_case("all")
            || own_type.is_some_and(|own| own.eq_ignore_ascii_case(enforcement))
    }

    /// Checks that the cluster's versions are within the ranges that the fix is for.
    pub fn suits(&self, versions: &Versions) -> Result<(), VersionMismatch> {
        for (key, product, version) in [
            (keys::OCP_VERSION, "OpenShift", &versions.openshift),
            (keys::K8S_VERSION, "Kubernetes", &versions.kubernetes),
        ] {
            let Some(range) = self.annotations.get(key).cloned() else { continue };
            let Some(version) = version.clone() else {
                return Err(VersionMismatch::OtherProduct { product, range });
            };
            match is_within(&version, &range) {
                Some(true) => {}
                Some(false) => return Err(VersionMismatch::OutOfRange { product, range, version }),
                None => return Err(VersionMismatch::Incomparable { product, range, version }),
            }
        }
        Ok(())
    }
}

/// Whether a version is in a range, or `None` if either is invalid. `||` separates alternatives, and spaces separate
/// comparisons. A suffix such as `-eks-1` is not a pre-release.
fn is_within(version: &str, range: &str) -> Option<bool> {
    let version = Version::parse(version.trim_start_matches('v').split(['-', '+']).next()?).ok()?;
    let mut within = false;
    for alternative in range.split("||") {
        let (mut holds, mut rest) = (true, alternative.trim());
        while !rest.is_empty() {
            let (operator, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
            let (bound, tail) = tail.split_once([' ', ',']).unwrap_or((tail, ""));
            let (operator, negated) = match operator.trim() {
                "" | "==" => ("=", false),
                "!" | "!=" => ("=", true),
                other => (other, false),
            };
            holds &= VersionReq::parse(&format!("{operator}{bound}")).ok()?.matches(&version) != negated;
            rest = tail.trim();
        }
        within |= holds;
    }
    Some(within)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges() {
        for (version, range, expected) in [
            ("4.12.9", "<=4.12", Some(true)),
            ("4.13.0-0.nightly", ">=4.13.0", Some(true)),
            ("v1.30.2-eks-1", ">= 1.20.0 <1.30.0", Some(false)),
            ("4.6.0", ">=4.7.0 || 4.6.0", Some(true)),
            ("4.6.0", "!=4.6.0", Some(false)),
            ("4.6.0", "newest", None),
        ] {
            assert_eq!(is_within(version, range), expected, "{version} in {range}");
        }
    }

    #[test]
    fn an_openshift_fix_does_not_suit_other_clusters() {
        let fix =
            Fix { annotations: [(keys::OCP_VERSION.into(), ">=4.7.0".into())].into(), ..Fix::default() };
        assert!(fix.suits(&Versions::default()).unwrap_err().to_string().contains("OpenShift >=4.7.0"));
        assert_eq!(fix.suits(&Versions { openshift: Some("4.16.1".into()), kubernetes: None }), Ok(()));
    }

    #[test]
    fn enforcement_is_opt_in() {
        let annotations = [(keys::ENFORCEMENT_TYPE.into(), "gatekeeper".into())].into();
        let fix = Fix { r#type: RemediationType::Enforcement, annotations, ..Fix::default() };
        assert_eq!(
            ["", "off", "kyverno", "all", "gatekeeper"].map(|enforcement| fix.is_wanted(enforcement)),
            [false, false, false, true, true]
        );
    }
}
