//! Units, as the files and links that `systemctl` would make. Made here, they are journaled like any other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use stanchion_machine_config::Unit;

use crate::entry::{Entry, split};
use crate::layout::Layout;
use crate::store::own_link;

pub const UNITS: &str = "/etc/systemd/system";
const SEARCHED: [&str; 4] =
    [UNITS, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
const MASK: &str = "/dev/null";
/// Each key of `[Install]`, and the suffix of the folder that it puts a link in.
const DEPENDENCIES: [(&str, &str); 3] =
    [("WantedBy", ".wants"), ("RequiredBy", ".requires"), ("UpheldBy", ".upholds")];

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
    // In this order, so that `Also=` cannot disable what the config enables, and a mask hides no `[Install]`.
    for enabled in [false, true] {
        let wanted =
            units.iter().filter(|(_, it)| it.enabled == Some(enabled) && !(enabled && it.mask == Some(true)));
        let mut ahead: Vec<_> = wanted.map(|(name, _)| name.clone()).collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = ahead.pop() {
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
            ahead.extend(also.filter(|other| units.get(other).is_none_or(|unit| unit.enabled.is_none())));
        }
    }
    for (name, _) in units.iter().filter(|(_, unit)| unit.mask == Some(true)) {
        layout.set(&format!("{UNITS}/{name}"), own_link(MASK))?;
    }
    Ok(())
}

fn is_masked(layout: &Layout, name: &str) -> Result<bool> {
    Ok(layout.real(&format!("{UNITS}/{name}"), true)? == MASK)
}

fn enable(layout: &mut Layout, install: &Install) -> Result<()> {
    let name = install.instance();
    ensure!(Unit::is_name(&name), "{name:?} is not the name of a unit");
    let mut links: Vec<_> = install.units("Alias").filter(|alias| *alias != name).collect();
    for (key, suffix) in DEPENDENCIES {
        // A template without an instance can only take that of another template.
        let others = install.units(key).filter(|other| !name.contains("@.") || other.contains('@'));
        links.extend(others.map(|other| format!("{other}{suffix}/{name}")));
    }
    for link in links {
        let real = layout.real(&format!("{UNITS}/{link}"), false)?;
        if layout.entry(&real)? == Entry::Absent {
            layout.set(&real, own_link(&install.file))?;
        } else if !layout.paths.contains_key(&real) && layout.link(&real)?.is_some() && link.contains('/') {
            // Enabled already. It is managed all the same, so that its removal counts as drift.
            let present = layout.entry(&real)?;
            layout.set(&real, present)?;
        }
    }
    Ok(())
}

fn disable(layout: &mut Layout, name: &str) -> Result<()> {
    for path in layout.list(UNITS)? {
        let is_alias = layout.link(&path)?.is_some_and(|target| split(&target).1 == name);
        if is_alias && split(&path).1 != name {
            layout.set(&path, Entry::Absent)?;
        } else if DEPENDENCIES.iter().any(|(_, suffix)| path.ends_with(suffix)) {
            for link in layout.list(&path)? {
                let linked = split(&link).1;
                if (linked == name || template(linked).as_deref() == Some(name))
                    && layout.link(&link)?.is_some()
                {
                    layout.set(&link, Entry::Absent)?;
                }
            }
        }
    }
    Ok(())
}

/// `getty@.service` for `getty@tty1.service`.
fn template(name: &str) -> Option<String> {
    let (prefix, rest) = name.split_once('@')?;
    Some(format!("{prefix}@.{}", rest.rsplit_once('.')?.1))
}

/// A unit's `[Install]` section, with its drop-ins'.
struct Install {
    /// The unit's own, if it was asked for by an alias.
    name: String,
    file: String,
    settings: BTreeMap<String, Vec<String>>,
}

impl Install {
    fn read(layout: &Layout, asked: &str) -> Result<Option<Self>> {
        if is_masked(layout, asked)? {
            return Ok(None);
        }
        let names: Vec<_> = [asked.to_owned()].into_iter().chain(template(asked)).collect();
        for path in names.iter().flat_map(|name| SEARCHED.map(|folder| format!("{folder}/{name}"))) {
            let Some(text) = layout.text(&path)? else { continue };
            let file = layout.real(&path, true)?;
            let name = if asked.contains('@') { asked } else { split(&file).1 }.to_owned();
            let mut dropins = BTreeMap::new();
            for folder in SEARCHED.iter().rev() {
                for unit in template(&name).iter().chain([&name]) {
                    let found = layout.list(&format!("{folder}/{unit}.d"))?.into_iter();
                    dropins.extend(
                        found.filter(|it| it.ends_with(".conf")).map(|it| (split(&it).1.to_owned(), it)),
                    );
                }
            }
            let mut install = Self { name, file, settings: BTreeMap::new() };
            install.add(&text);
            for dropin in dropins.values() {
                install.add(&layout.text(dropin)?.unwrap_or_default());
            }
            return Ok(Some(install));
        }
        Ok(None)
    }

    fn add(&mut self, text: &str) {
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

    /// The name under which it is enabled.
    fn instance(&self) -> String {
        match (self.name.split_once("@."), self.words("DefaultInstance").last()) {
            (Some((prefix, r#type)), Some(instance)) => format!("{prefix}@{instance}.{type}"),
            _ => self.name.clone(),
        }
    }

    /// With the specifiers for the unit's name filled in. Like systemd, this skips what is not a name.
    fn units(&self, key: &str) -> impl Iterator<Item = String> {
        let name = self.instance();
        let fill = move |word: &String| {
            let stem = name.rsplit_once('.').map_or("", |(stem, _)| stem);
            let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
            word.replace("%i", instance).replace("%p", prefix).replace("%N", stem).replace("%n", &name)
        };
        self.words(key).map(fill).filter(|name| Unit::is_name(name))
    }
}
