//! A fix as a person would want to read it: files as files, and not as percent-encoded URLs.

use serde::Deserialize;
use serde_json::Value;
use stanchion_machine_config::{Config, File, MachineConfigSpec, Owner, Unit};
use stanchion_model::{FixInfo, FixPart};

/// The most text shown for one fix. A compressed file can be a thousand times the size of its object.
const MAX_BYTES: usize = 64 << 10;

/// Describes a fix for a report: a MachineConfig as its files, units and settings, and anything else as YAML.
pub fn readable(name: &str, object: &Value) -> FixInfo {
    let kind = object["kind"].as_str().unwrap_or_default();
    let whole = || {
        let text = serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}"));
        vec![FixPart { title: String::new(), text }]
    };
    let decoded = (kind == "MachineConfig").then(|| machine_config_parts(&object["spec"]));
    let (mut parts, problem) = match decoded {
        Some(Ok(parts)) if !parts.is_empty() => (parts, None),
        Some(Err(why)) => (whole(), Some(format!("It cannot be decoded: {why}"))),
        _ => (whole(), None),
    };
    let mut bytes_left = MAX_BYTES;
    for FixPart { text, .. } in &mut parts {
        if text.len() > bytes_left {
            *text =
                format!("{}… ({} bytes in all)", &text[..text.floor_char_boundary(bytes_left)], text.len());
        }
        bytes_left = bytes_left.saturating_sub(text.len());
    }
    FixInfo { name: name.into(), kind: kind.into(), state: None, problem, parts }
}

fn machine_config_parts(spec: &Value) -> Result<Vec<FixPart>, Box<dyn std::error::Error>> {
    let config = Config::parse(&MachineConfigSpec::deserialize(spec)?)?;
    let mut parts: Vec<_> = config.files.iter().map(|(path, entry)| file_part(path, entry)).collect();
    parts.extend(config.units.into_iter().flat_map(|(name, entry)| unit_parts(&name, entry)));
    let settings = [
        ("Kernel arguments", config.kernel_arguments.join(" ")),
        ("Extensions", Vec::from_iter(config.extensions).join(" ")),
        ("FIPS mode", if config.fips { "on".into() } else { String::new() }),
        ("Kernel type", config.kernel_type),
        ("Operating system image", config.os_image_url),
    ];
    let settings = settings.into_iter().map(|(title, text)| (title.to_owned(), text)).chain(config.other);
    parts.extend(settings.filter(|(_, text)| !text.is_empty()).map(|(title, text)| FixPart { title, text }));
    Ok(parts)
}

fn file_part(path: &str, file: &File) -> FixPart {
    let owners = [("owner", &file.user), ("group", &file.group)].map(|(role, owner)| match owner {
        Owner::Id(0) => String::new(),
        Owner::Id(id) => format!(", {role} {id}"),
        Owner::Name(name) => format!(", {role} {name}"),
    });
    let empty = if file.contents.is_empty() { ", empty" } else { "" };
    FixPart {
        title: format!("{path} (mode {:04o}{}{empty})", file.mode, owners.concat()),
        text: String::from_utf8_lossy(&file.contents).into_owned(),
    }
}

fn unit_parts(name: &str, unit: Unit) -> Vec<FixPart> {
    let states = [(unit.enabled, ", enabled", ", disabled"), (unit.mask, ", masked", ", not masked")];
    let states = states.map(|(set, yes, no)| set.map_or("", |set| if set { yes } else { no }));
    let own =
        FixPart { title: format!("Unit {name}{}", states.concat()), text: unit.contents.unwrap_or_default() };
    let dropins =
        unit.dropins.into_iter().map(|(file, text)| FixPart { title: format!("{name}.d/{file}"), text });
    [own].into_iter().chain(dropins).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_config_reads_as_its_files_units_and_arguments() {
        let fix = readable(
            "f",
            &json!({"kind": "MachineConfig", "spec": {"kernelArguments": ["audit=1"], "config": {
                "ignition": {"version": "3.1.0"},
                "storage": {"files": [{"path": "/etc/a", "mode": 384, "contents": {"source": "data:,a%20b%0A"}}]},
                "systemd": {"units": [{"name": "kdump.service", "enabled": false, "mask": true}]},
            }}}),
        );
        assert_eq!(
            Vec::from_iter(fix.parts.iter().map(|part| (part.title.as_str(), part.text.as_str()))),
            [
                ("/etc/a (mode 0600)", "a b\n"),
                ("Unit kdump.service, disabled, masked", ""),
                ("Kernel arguments", "audit=1")
            ]
        );
    }

    #[test]
    fn what_cannot_be_decoded_is_shown_whole() {
        let fix = readable("f", &json!({"kind": "MachineConfig", "spec": {"config": {"storage": {"a": 1}}}}));
        assert!(fix.problem.unwrap().contains("version") && fix.parts[0].text.contains("storage:"));
    }
}
