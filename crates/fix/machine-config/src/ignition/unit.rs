//! An entry of `systemd.units`.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Unit};

const TYPES: &str = "service socket device mount automount swap target path timer slice scope";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UnitEntry {
    name: String,
    /// Version 2's older spelling of `enabled`, in which false has no effect.
    #[serde(skip_serializing)]
    enable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mask: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contents: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dropins: Option<Vec<Dropin>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Dropin {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    contents: Option<String>,
}

impl Unit {
    pub fn is_name(name: &str) -> bool {
        is_plain(name) && name.rsplit_once('.').is_some_and(|(_, suffix)| TYPES.split(' ').contains(suffix))
    }
}

/// Whether a name is safe: it leaves room for a suffix such as `.requires`, and is neither a path nor an option.
fn is_plain(name: &str) -> bool {
    name.len() <= 240
        && !name.starts_with(['.', '@'])
        && (!name.starts_with('-') || name.starts_with("-."))
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || ":-_.\\@".contains(letter))
}

impl UnitEntry {
    /// Validates the entry, converts it to version 3 and returns its name.
    pub fn normalize(&mut self) -> Result<String, Invalid> {
        if !Unit::is_name(&self.name) {
            return Err(Invalid(format!("{:?} is not the name of a unit, such as sshd.service", self.name)));
        }
        let mut names = self.dropins.iter().flatten().map(|dropin| &dropin.name);
        if let Some(name) = names.find(|name| !is_plain(name) || !name.ends_with(".conf")) {
            return Err(Invalid(format!("{name:?} is not the name of a drop-in, such as 10-limits.conf")));
        }
        self.enabled = self.enabled.or(self.enable.filter(|enable| *enable));
        Ok(self.name.clone())
    }

    /// Treats empty contents as unset. In version 3 they first override an earlier config's contents.
    pub fn forget_empty_contents(&mut self) {
        self.contents.take_if(|contents| contents.is_empty());
    }

    pub fn merge(&mut self, later: Self) {
        self.name = later.name;
        self.enabled = later.enabled.or(self.enabled);
        self.mask = later.mask.or(self.mask);
        self.contents = later.contents.or(self.contents.take());
        for dropin in later.dropins.into_iter().flatten() {
            let dropins = self.dropins.get_or_insert_default();
            match dropins.binary_search_by(|earlier| earlier.name.cmp(&dropin.name)) {
                Ok(found) => dropins[found].contents = dropin.contents.or(dropins[found].contents.take()),
                Err(place) => dropins.insert(place, dropin),
            }
        }
    }

    pub fn decode(mut self) -> Unit {
        self.forget_empty_contents();
        let dropins = self.dropins.into_iter().flatten().filter_map(|file| Some((file.name, file.contents?)));
        Unit { contents: self.contents, enabled: self.enabled, mask: self.mask, dropins: dropins.collect() }
    }
}
