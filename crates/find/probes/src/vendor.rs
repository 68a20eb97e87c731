//! What a file held when its package or its image shipped it.

use std::collections::{BTreeMap, BTreeSet};

use crate::content::Algorithm;
use crate::error::Result;
use crate::files::Root;
use crate::packages::{DPKG_STATUS, Tag, each_header};
use crate::{Probes, System};

const DPKG_INFO: &str = "/var/lib/dpkg/info";
/// Debian keeps some configuration files, such as sshd's, with ucf instead of dpkg.
const UCF_HASHES: &str = "/var/lib/ucf/hashfile";

/// The hexadecimal digests that are recorded for some paths. Several packages or tools can record one path.
#[derive(Debug, Default)]
pub struct VendorDigests(BTreeMap<String, Vec<String>>);

impl VendorDigests {
    /// Whether an installed package ships exactly these bytes at the path.
    pub fn ships(&self, path: &str, bytes: &[u8]) -> bool {
        self.0.get(path).into_iter().flatten().any(|digest| {
            let actual = Algorithm::from_digest_length(digest).map(|kind| (kind.digest)(&mut &*bytes));
            matches!(actual, Some(Ok(actual)) if actual == *digest)
        })
    }

    /// Records a digest if its path is one of those asked about.
    fn add(&mut self, path: &str, digest: &str) {
        // A package may still list under /lib a file that is now in /usr/lib.
        let is_merged = ["/bin/", "/sbin/", "/lib"].iter().any(|top| path.starts_with(top));
        for path in is_merged.then(|| format!("/usr{path}")).as_deref().into_iter().chain([path]) {
            if let Some(digests) = self.0.get_mut(path) {
                digests.push(digest.into());
            }
        }
    }

    /// Records the digests of a list in `md5sum`'s format.
    fn add_list(&mut self, list: &str) {
        for (digest, path) in list.lines().filter_map(|line| line.split_once(' ')) {
            self.add(&format!("/{}", path.trim().trim_start_matches('/')), digest);
        }
    }

    /// Records the digests of dpkg's and ucf's configuration files, and of all rpm's files.
    fn add_databases(&mut self, root: &Root) -> Result<()> {
        let mut in_conffiles = false;
        for line in root.read_or_empty(DPKG_STATUS)?.lines() {
            let entry = line.trim().trim_end_matches(" remove-on-upgrade").trim_end_matches(" obsolete");
            if !line.starts_with(' ') {
                in_conffiles = line.starts_with("Conffiles:");
            } else if in_conffiles && let Some((path, digest)) = entry.rsplit_once(' ') {
                self.add(path, digest);
            }
        }
        self.add_list(&root.read_or_empty(UCF_HASHES)?);
        each_header(root, &mut |header| {
            for (path, digest) in header.paths()?.iter().zip(header.texts(Tag::FileDigests)) {
                self.add(path, &digest);
            }
            Ok(())
        })
    }
}

impl System {
    /// Reads rpm's, dpkg's and ucf's records of `paths`, which must have their links resolved.
    pub fn vendor_digests(&self, paths: &BTreeSet<&str>) -> Result<VendorDigests> {
        let mut digests = VendorDigests(paths.iter().map(|&path| (path.into(), Vec::new())).collect());
        digests.add_databases(&self.root)?;
        // dpkg keeps the digests of all other files in a list for each package.
        for name in self.root.list(DPKG_INFO)?.iter().filter(|name| name.ends_with(".md5sums")) {
            digests.add_list(&self.root.read_or_empty(format!("{DPKG_INFO}/{name}"))?);
        }
        Ok(digests)
    }
}

impl Probes<'_> {
    /// Returns those of `paths` that still have the digest that dpkg, ucf or rpm recorded.
    pub fn unchanged_since_shipped<'p>(&self, paths: &[&'p str]) -> BTreeSet<&'p str> {
        let root = &self.reader.system.root;
        let names = paths.iter().flat_map(|path| self.given_and_real_path(path));
        let mut digests = VendorDigests(names.map(|name| (name, Vec::new())).collect());
        if !paths.is_empty() {
            // A database that cannot be read records nothing, so its files count as changed.
            digests.add_databases(root).ok();
        }
        let is_unchanged = |path: &&str| {
            let Ok(Some(bytes)) = root.read(path) else { return false };
            self.given_and_real_path(path).iter().any(|name| digests.ships(name, &bytes))
        };
        paths.iter().copied().filter(is_unchanged).collect()
    }

    /// Returns the vendor's own versions of a file, where the system keeps any.
    pub fn shipped_copies(&self, path: &str) -> Vec<String> {
        let places = |path: String| {
            [
                format!("/usr{path}"),
                format!("/usr/share/factory{path}"),
                // Debian's install scripts copy these into /etc, so dpkg has no digest for them there.
                format!("/usr/share/base-files{}", path.strip_prefix("/etc").unwrap_or(&path)),
                format!("/usr/share/openssh{}", path.strip_prefix("/etc/ssh").unwrap_or(&path)),
                format!("/var/lib/ucf/cache/{}", path.replace('/', ":")),
                format!("{path}.rpmnew"),
                format!("{path}.dpkg-dist"),
                format!("{path}.ucf-dist"),
            ]
        };
        // A link in /usr/etc can lead back to the very file that the site edits.
        let live = self.real_path(path);
        let copies = self.given_and_real_path(path).into_iter().flat_map(places);
        let copies = copies.filter(|copy| self.real_path(copy) != live);
        copies.filter_map(|copy| self.reader.system.root.read_text(copy).ok().flatten()).collect()
    }

    fn given_and_real_path(&self, path: &str) -> BTreeSet<String> {
        self.real_path(path).into_iter().chain([path.to_owned()]).collect()
    }

    fn real_path(&self, path: &str) -> Option<String> {
        let found = self.reader.system.root.find(path, true).ok()??;
        Some(found.real.to_string_lossy().into_owned())
    }
}
