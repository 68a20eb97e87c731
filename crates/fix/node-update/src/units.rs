//! Turns units into the files and links that `systemctl` would make, so that they are journaled like other paths.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use stanchion_machine_config::Unit;

use crate::entry::{Entry, split};
use crate::layout::Layout;
use crate::store::root_owned_link;

pub const UNITS: &str = "/etc/systemd/system";
const UNIT_FOLDERS: [&str; 4] =
    [UNITS, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
const MASK: &str = "/dev/null";
/// Each key of `[Install]`, and the suffix of the folder that it puts a link in.
const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", ".wants"), ("RequiredBy", ".requires"), ("UpheldBy", ".upholds")];

/// Adds to the layout each unit's file and drop-ins, and the links that enable, disable or mask it.
pub fn lay_out(layout: &mut Layout, units: &BTreeMap<String, Unit>) -> Result<()> {
    for (name, unit) in units {
        let path = format!("{UNITS}/{name}");
        if let Some(contents) = &unit.contents {
            layout.set_text(&path, contents)?;
        } else if unit.mask == Some(false) && is_masked(layout, name)? {
            layout.set(&path, Entry::Absent)?;
        }
        for (file, contents) in &unit.dropins {
            layout.set_text(&format!("{path}.d/{file}"), contents)?;
        }
    }
    // Disable, enable, then mask: `Also=` must not disable what the config enables, nor a mask hide `[Install]`.
    for enabled in [false, true] {
        let is_wanted = |unit: &Unit| unit.enabled == Some(enabled) && !(enabled && unit.mask == Some(true));
        let mut pending: Vec<_> = units.keys().filter(|name| is_wanted(&units[*name])).cloned().collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            let install = Install::read(layout, &name)?;
            match &install {
                Some(install) if enabled => enable(layout, install)?,
                None if enabled && units.contains_key(&name) && is_masked(layout, &name)? => {
                    bail!("{name} is masked on the node; to enable it, add `mask: false`")
                }
                None if enabled => tracing::warn!("{name} is not enabled, because the node has no such unit"),
                _ => disable(layout, install.as_ref().map_or(&name, |install| &install.name))?,
            }
            let also = install.iter().flat_map(|install| install.units("Also"));
            pending.extend(also.filter(|other| units.get(other).is_none_or(|unit| unit.enabled.is_none())));
        }
    }
    for (name, _) in units.iter().filter(|(_, unit)| unit.mask == Some(true)) {
        layout.set(&format!("{UNITS}/{name}"), root_owned_link(MASK))?;
    }
    Ok(())
}

fn is_masked(layout: &Layout, name: &str) -> Result<bool> {
    Ok(layout.resolve(&format!("{UNITS}/{name}"), true)? == MASK)
}

fn enable(layout: &mut Layout, install: &Install) -> Result<()> {
    let name = install.instance();
    ensure!(Unit::is_name(&name), "{name:?} is not the name of a unit");
    let mut links: Vec<_> = install.units("Alias").filter(|alias| *alias != name).collect();
    for (key, suffix) in DEPENDENCIES {
        // A template without an instance can only be linked into another template, whose instance it takes.
        let others = install.units(key).filter(|other| !name.contains("@.") || other.contains('@'));
        links.extend(others.map(|other| format!("{other}{suffix}/{name}")));
    }
    for link in links {
        let real = layout.resolve(&format!("{UNITS}/{link}"), false)?;
        if layout.entry(&real)? == Entry::Absent {
            layout.set(&real, root_owned_link(&install.file))?;
        } else if !layout.paths.contains_key(&real)
            && layout.link_target(&real)?.is_some()
            && link.contains('/')
        {
            // The unit is already enabled. The link is still managed, so that removing it counts as drift.
            let present = layout.entry(&real)?;
            layout.set(&real, present)?;
        }
    }
    Ok(())
}

fn disable(layout: &mut Layout, name: &str) -> Result<()> {
    for path in layout.list(UNITS)? {
        let is_alias = layout.link_target(&path)?.is_some_and(|target| split(&target).1 == name);
        if is_alias && split(&path).1 != name {
            layout.set(&path, Entry::Absent)?;
        } else if DEPENDENCIES.iter().any(|(_, suffix)| path.ends_with(suffix)) {
            for link in layout.list(&path)? {
                let linked = split(&link).1;
                if (linked == name || template(linked).as_deref() == Some(name))
                    && layout.link_target(&link)?.is_some()
                {
                    layout.set(&link, Entry::Absent)?;
                }
            }
        }
    }
    Ok(())
}

/// Returns the template of an instance, such as `getty@.service` for `getty@tty1.service`.
fn template(name: &str) -> Option<String> {
    let (prefix, rest) = name.split_once('@')?;
    Some(format!("{prefix}@.{}", rest.rsplit_once('.')?.1))
}

/// A unit's `[Install]` section, merged with those of its drop-ins.
struct Install {
    /// The unit's real name, even if it was looked up by an alias.
    name: String,
    file: String,
    settings: BTreeMap<String, Vec<String>>,
}

impl Install {
    fn read(layout: &Layout, requested: &str) -> Result<Option<Self>> {
        if is_masked(layout, requested)? {
            return Ok(None);
        }
        let names: Vec<_> = [requested.to_owned()].into_iter().chain(template(requested)).collect();
        for path in names.iter().flat_map(|name| UNIT_FOLDERS.map(|folder| format!("{folder}/{name}"))) {
            let Some(text) = layout.read_text(&path)? else { continue };
            let file = layout.resolve(&path, true)?;
            let name = if requested.contains('@') { requested } else { split(&file).1 }.to_owned();
            let mut dropins = BTreeMap::new();
            for folder in UNIT_FOLDERS.iter().rev() {
                for unit in template(&name).iter().chain([&name]) {
                    let found = layout.list(&format!("{folder}/{unit}.d"))?;
                    for path in found.into_iter().filter(|path| path.ends_with(".conf")) {
                        dropins.insert(split(&path).1.to_owned(), path);
                    }
                }
            }
            let mut install = Self { name, file, settings: BTreeMap::new() };
            install.merge_install_section(&text);
            for dropin in dropins.values() {
                install.merge_install_section(&layout.read_text(dropin)?.unwrap_or_default());
            }
            return Ok(Some(install));
        }
        Ok(None)
    }

    fn merge_install_section(&mut self, text: &str) {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let text = lines.filter(|line| !line.starts_with(['#', ';'])).collect::<Vec<_>>().join("\n");
        let mut inside = false;
        for line in text.replace("\\\n", " ").lines() {
            if line.starts_with('[') {
                inside = line == "[Install]";
            } else if inside && let Some((key, value)) = line.split_once('=') {
                let words = self.settings.entry(key.trim().into()).or_default();
                if value.trim().is_empty() {
                    words.clear();
                }
                words.extend(value.split_whitespace().map(|word| word.trim_matches('"').into()));
            }
        }
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &String> {
        self.settings.get(key).into_iter().flatten()
    }

    /// Returns the name under which the unit is enabled, which for a template includes its default instance.
    fn instance(&self) -> String {
        match (self.name.split_once("@."), self.words("DefaultInstance").last()) {
            (Some((prefix, r#type)), Some(instance)) => format!("{prefix}@{instance}.{type}"),
            _ => self.name.clone(),
        }
    }

    /// Lists the units under `key`, with specifiers such as `%i` expanded. Like systemd, it skips invalid names.
    fn units(&self, key: &str) -> impl Iterator<Item = String> {
        let name = self.instance();
        let expand = move |word: &String| {
            let stem = name.rsplit_once('.').map_or("", |(stem, _)| stem);
            let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
            word.replace("%i", instance).replace("%p", prefix).replace("%N", stem).replace("%n", &name)
        };
        self.words(key).map(expand).filter(|name| Unit::is_name(name))
    }
}
