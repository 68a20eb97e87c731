//! What a root says about itself: its distribution, and which machine or image it is.

use crate::files::Root;

/// The fields that tell one image from another, and stay the same when an image is built again.
const IMAGE_FIELDS: [&str; 3] = ["ID", "VARIANT_ID", "IMAGE_ID"];

/// The text of `os-release`, which is empty if the root has none.
pub(crate) struct OsRelease(String);

impl OsRelease {
    pub fn read(root: &Root) -> Self {
        let paths = ["/etc/os-release", "/usr/lib/os-release"];
        Self(paths.into_iter().find_map(|path| root.read_text(path).ok()?).unwrap_or_default())
    }

    pub fn get(&self, field: &str) -> Option<&str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix('='))?;
        Some(value.trim().trim_matches(['"', '\'']))
    }

    /// Returns the distribution's id, and the ids of those that it is derived from.
    pub fn family(&self) -> impl Iterator<Item = &str> {
        ["ID", "ID_LIKE"].into_iter().filter_map(|field| self.get(field)).flat_map(str::split_whitespace)
    }
}

/// Identifies a machine by its machine id, and an image, which has none, by its location and distribution.
pub(crate) fn target_id(root: &Root, release: &OsRelease) -> String {
    let is_set = |id: &String| id.trim().len() == 32;
    let paths = ["/etc/machine-id", "/var/lib/dbus/machine-id"];
    match paths.into_iter().find_map(|path| root.read_text(path).ok()?.filter(is_set)) {
        // machine-id(5) asks that the id itself be kept confidential.
        Some(id) => format!("machine:{}", short_digest(id.trim())),
        None => {
            let fields = IMAGE_FIELDS.map(|field| release.get(field).unwrap_or_default());
            format!("image:{}", short_digest(&format!("{} {}", root.location.display(), fields.join(" "))))
        }
    }
}

fn short_digest(text: &str) -> String {
    stanchion_model::sha256(format!("stanchion {text}").as_bytes())[..32].to_owned()
}
