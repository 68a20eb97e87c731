//! Checks the platform against the networking settings. Only `InstallRules::Current` does this.

use serde_json_borrow::Value;

use super::diff::text;

/// Describes the first conflict in the new spec. `old` is `null` on creation, and otherwise supplies the
/// platform and networking mode where the new spec has none.
pub fn conflict<'a>(old: &'a Value<'a>, new: &'a Value<'a>) -> Option<String> {
    let platforms = [new, old].map(|spec| text(spec.get("platformType")));
    let platform = platforms.into_iter().find(|platform| !platform.is_empty()).unwrap_or_default();
    let user_managed =
        [new, old].into_iter().find_map(|spec| spec.get("networking").get("userManagedNetworking").as_bool());
    let control_plane =
        new.get("provisionRequirements").get("controlPlaneAgents").as_i64().unwrap_or_default();
    let external =
        if platforms[0].is_empty() && new.get("external").is_null() { old } else { new }.get("external");
    let lowercase = platform.to_lowercase();

    Some(match (platform, user_managed) {
        ("BareMetal" | "Nutanix", Some(true)) => {
            format!("Can't set {lowercase} platform with user-managed-networking enabled")
        }
        ("None" | "External", Some(false)) => {
            format!("Can't set {lowercase} platform with user-managed-networking disabled")
        }
        ("External", _) if external.is_null() => {
            "External setting must be set when using platform type external".into()
        }
        _ if !matches!(platform, "" | "External") && !external.is_null() => {
            "External settings can only be set with external platform type".into()
        }
        ("External", _)
            if text(external.get("platformName")) == "oci"
                && text(external.get("cloudControllerManager")) != "External" =>
        {
            "Cloud controller manager must be enabled when using oci external integration".into()
        }
        ("BareMetal", _) if control_plane == 1 => {
            "Can't set baremetal platform on single node OpenShift".into()
        }
        ("BareMetal" | "None" | "External", _) if control_plane < 1 => {
            let user_managed = user_managed.map_or_else(|| "<nil>".to_owned(), |value| value.to_string());
            format!("Got invalid platform ({lowercase}) and/or user-managed-networking ({user_managed})")
        }
        _ => return None,
    })
}
