//! Decides which scans a binding asks for.

use std::collections::BTreeSet;

use kube::ResourceExt;
use stanchion_crds::*;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("{0}")]
    Waiting(String),
    #[error("{0}")]
    Missing(String),
    /// With the reason for its event.
    #[error("{1}")]
    Invalid(&'static str, String),
}

/// A profile, as a scan of it that has no settings or nodes yet.
pub struct Source {
    name: String,
    scan_type: ScanType,
    spec: ScanSpec,
}

impl Source {
    pub fn of_profile(profile: &Profile, bundle: &ProfileBundle) -> Result<Self, Obstacle> {
        let is_cel = ScannerType::of(profile.annotations()) == ScannerType::Cel;
        Self::new(profile, &if is_cel { profile.name_any() } else { profile.id.clone() }, bundle)
    }

    /// Its rules may be of no bundle.
    pub fn of_tailored_cel(profile: &TailoredProfile) -> Self {
        let spec = ScanSpec {
            scan_type: ScanType::Platform.as_str().into(),
            scanner_type: ScannerType::Cel,
            profile: profile.status.id.clone(),
            ..ScanSpec::default()
        };
        Self { name: profile.name_any(), scan_type: ScanType::Platform, spec }
    }

    pub fn of_tailored(profile: &TailoredProfile, bundle: &ProfileBundle) -> Result<Self, Obstacle> {
        let mut source = Self::new(profile, &profile.status.id, bundle)?;
        let output = profile.status.output_ref.as_ref();
        source.spec.tailoring_config_map = output.map(|map| TailoringReference { name: map.name.clone() });
        Ok(source)
    }

    fn new(profile: &impl ResourceExt, id: &str, bundle: &ProfileBundle) -> Result<Self, Obstacle> {
        let (name, BundleStatus { data_stream_status, observed_generation, error_message, .. }) =
            (profile.name_any(), &bundle.status);
        let is_current = observed_generation.is_none() || *observed_generation == bundle.metadata.generation;
        if *data_stream_status != Some(StreamStatus::Valid) || !is_current {
            let message =
                format!("waiting for ProfileBundle {} to be VALID: {error_message}", bundle.name_any());
            return Err(Obstacle::Waiting(message.trim_end_matches([':', ' ']).into()));
        }
        let scan_type = profile.annotations().get(keys::PRODUCT_TYPE).and_then(|text| ScanType::parse(text));
        let scan_type = scan_type.ok_or_else(|| {
            Obstacle::Invalid(
                "ScanCreateError",
                format!("{name} needs Node or Platform in {}", keys::PRODUCT_TYPE),
            )
        })?;
        let spec = ScanSpec {
            scan_type: scan_type.as_str().into(),
            scanner_type: ScannerType::of(profile.annotations()),
            content_image: bundle.spec.content_image.clone(),
            content: bundle.spec.content_file.clone(),
            profile: id.into(),
            ..ScanSpec::default()
        };
        Ok(Self { name, scan_type, spec })
    }
}

pub fn check_references(binding: &ScanSettingBinding) -> Result<(), Obstacle> {
    names::check_label("binding", &binding.name_any())
        .map_err(|why| Obstacle::Invalid("SuiteNotCreated", why.to_string()))?;
    if binding.profiles.is_empty() {
        return Err(Obstacle::Invalid("BadReference", "the binding lists no profiles".into()));
    }
    let check = |reference: &Reference, kinds: &[&str]| {
        let Reference { name, kind, api_group } = reference;
        let is_ours = ["", GROUP, API_VERSION].contains(&api_group.as_str());
        if is_ours && kinds.iter().any(|known| known.eq_ignore_ascii_case(kind)) {
            return Ok(());
        }
        let message = format!(
            "{name} must be a {} in {API_VERSION}, not {kind:?} in {api_group:?}",
            kinds.join(" or ")
        );
        Err(Obstacle::Invalid("BadReference", message))
    };
    binding.profiles.iter().try_for_each(|profile| check(profile, &["Profile", "TailoredProfile"]))?;
    if binding.settings_ref.kind.is_empty() { Ok(()) } else { check(&binding.settings_ref, &["ScanSetting"]) }
}

pub fn check_ready(profile: &TailoredProfile) -> Result<(), Obstacle> {
    let name = profile.name_any();
    match profile.status.state.unwrap_or_default() {
        TailoringState::Ready => Ok(()),
        TailoringState::Pending => {
            Err(Obstacle::Waiting(format!("waiting for TailoredProfile {name} to be READY")))
        }
        TailoringState::Error => {
            let message = format!("TailoredProfile {name} has an error: {}", profile.status.error_message);
            Err(Obstacle::Invalid("ReferenceError", message))
        }
    }
}

pub fn scans(sources: &[Source], setting: &ScanSetting) -> Result<Vec<NamedScan>, Obstacle> {
    check_roles(setting)?;
    let (mut scans, mut taken) = (Vec::new(), BTreeSet::new());
    for source in sources {
        let roles: Vec<_> = match source.scan_type {
            ScanType::Platform => vec![None],
            ScanType::Node => setting.roles.iter().map(|role| Some(role.as_str())).collect(),
        };
        for role in roles {
            let mut spec = ScanSpec { settings: setting.scan.clone(), ..source.spec.clone() };
            if let Some(role) = role.filter(|role| *role != "@all") {
                spec.node_selector.insert(format!("{}{role}", keys::NODE_ROLE_PREFIX), String::new());
            }
            let scan = NamedScan { name: names::scan(&source.name, role), spec };
            if taken.insert(scan.name.clone()) {
                scans.push(scan);
            } else if !scans.contains(&scan) {
                let message = format!("two profiles both need a scan named {}; rename one", scan.name);
                return Err(Obstacle::Invalid("ScanCreateError", message));
            }
        }
    }
    Ok(scans)
}

fn check_roles(setting: &ScanSetting) -> Result<(), Obstacle> {
    let is_role = |role: &str| {
        (1..=39).contains(&role.len()) && role.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let fault = match setting.roles.iter().find(|role| !is_role(role)) {
        None => return Ok(()),
        Some(role) if role == "@all" && setting.roles.len() == 1 => return Ok(()),
        Some(role) if role == "@all" => "the role @all must stand alone".into(),
        Some(role) => format!("the role {role:?} must be 1 to 39 letters, digits or dashes"),
    };
    Err(Obstacle::Invalid("ScanCreateError", format!("in ScanSetting {}, {fault}", setting.name_any())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(profiles: &[(&str, ScanType)], roles: &[&str]) -> Result<Vec<String>, Obstacle> {
        let source = |&(name, scan_type): &(&str, ScanType)| Source {
            name: name.into(),
            scan_type,
            spec: ScanSpec { profile: name.into(), ..ScanSpec::default() },
        };
        let setting =
            ScanSetting { roles: roles.iter().map(|&role| role.into()).collect(), ..Default::default() };
        let scans = scans(&profiles.iter().map(source).collect::<Vec<_>>(), &setting)?;
        Ok(scans.iter().map(|scan| format!("{} {:?}", scan.name, scan.spec.node_selector.keys())).collect())
    }

    const BOTH: [(&str, ScanType); 2] = [("cis", ScanType::Platform), ("cis-node", ScanType::Node)];

    #[test]
    fn a_node_profile_gives_a_scan_for_each_role() {
        let worker = r#"cis-node-worker ["node-role.kubernetes.io/worker"]"#;
        assert_eq!(planned(&BOTH, &["worker", "worker"]).unwrap(), ["cis []", worker]);
        assert_eq!(planned(&BOTH, &["@all"]).unwrap(), ["cis []", "cis-node-a-all []"]);
        assert_eq!(planned(&BOTH, &[]).unwrap(), ["cis []"]);
    }

    #[test]
    fn bad_roles_and_clashing_names_are_invalid() {
        for (planned, cause) in [
            (planned(&BOTH, &["@all", "worker"]), "stand alone"),
            (planned(&BOTH, &["a b"]), "1 to 39"),
            (
                planned(&[("a-worker", ScanType::Platform), ("a", ScanType::Node)], &["worker"]),
                "named a-worker",
            ),
        ] {
            assert!(matches!(&planned, Err(Obstacle::Invalid(_, why)) if why.contains(cause)), "{planned:?}");
        }
    }
}
