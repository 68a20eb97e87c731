//! The digests that the installed packages state for their files.

use std::collections::{BTreeMap, BTreeSet};

use stanchion_oval::Problem;

use super::database::each_header;
use super::header::Tag;
use crate::System;
use crate::content::Algorithm;

const DPKG_STATUS: &str = "/var/lib/dpkg/status";
const DPKG_INFO: &str = "/var/lib/dpkg/info";
/// Debian keeps some configuration files, such as sshd's, with ucf instead of dpkg.
const UCF_HASHES: &str = "/var/lib/ucf/hashfile";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PackageDatabaseError(Problem);

/// Hexadecimal digests by path. A path has several if several packages or tools know it.
#[derive(Debug, Default)]
pub struct VendorDigests(BTreeMap<String, Vec<String>>);

impl VendorDigests {
    /// Whether an installed package ships exactly these bytes at the path.
    pub fn ships(&self, path: &str, bytes: &[u8]) -> bool {
        self.0.get(path).into_iter().flatten().any(|digest| {
            let algorithm = match digest.len() {
                32 => Algorithm::Md5,
                40 => Algorithm::Sha1,
                56 => Algorithm::Sha224,
                64 => Algorithm::Sha256,
                96 => Algorithm::Sha384,
                128 => Algorithm::Sha512,
                _ => return false,
            };
            algorithm.of(&mut &*bytes).is_ok_and(|found| found == *digest)
        })
    }
}

impl System {
    /// Reads rpm's, dpkg's and ucf's records of `paths`, which must have their links resolved.
    pub fn vendor_digests(&self, paths: &BTreeSet<&str>) -> Result<VendorDigests, PackageDatabaseError> {
        let mut digests = VendorDigests::default();
        let mut note = |stated: &str, digest: &str| {
            // A package may still say /lib of a file that is now in /usr/lib.
            let merged = ["/bin/", "/sbin/", "/lib"].iter().any(|top| stated.starts_with(top));
            let merged = merged.then(|| format!("/usr{stated}"));
            for path in merged.as_deref().into_iter().chain([stated]).filter(|path| paths.contains(path)) {
                digests.0.entry(path.into()).or_default().push(digest.into());
            }
        };
        self.each_debian_digest(&mut note).map_err(PackageDatabaseError)?;
        each_header(&self.root, &mut |header| {
            for (path, digest) in header.paths()?.iter().zip(header.texts(Tag::FileDigests)) {
                note(path, &digest);
            }
            Ok(())
        })
        .map_err(PackageDatabaseError)?;
        Ok(digests)
    }

    /// Files other than configuration files are in a list for each package.
    fn each_debian_digest(&self, note: &mut dyn FnMut(&str, &str)) -> Result<(), Problem> {
        let Some(status) = self.root.read_text(DPKG_STATUS)? else { return Ok(()) };
        let mut in_conffiles = false;
        for line in status.lines() {
            if !line.starts_with(' ') {
                in_conffiles = line.starts_with("Conffiles:");
            } else if in_conffiles && let Some((path, digest)) = line.trim().rsplit_once(' ') {
                note(path, digest);
            }
        }
        let packages = self.root.list(DPKG_INFO)?;
        let lists = packages.iter().filter(|name| name.ends_with(".md5sums"));
        for list in lists.map(|name| format!("{DPKG_INFO}/{name}")).chain([UCF_HASHES.to_owned()]) {
            let text = self.root.read_text(list)?.unwrap_or_default();
            for (digest, path) in text.lines().filter_map(|line| line.split_once(' ')) {
                note(&format!("/{}", path.trim_start_matches([' ', '/'])), digest);
            }
        }
        Ok(())
    }
}
