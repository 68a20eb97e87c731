//! What a file held when its package or its image shipped it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::database::each_header;
use super::header::Tag;
use super::verify::digest_algorithm;
use crate::Probes;
use crate::content::Algorithm;

/// Each has lines of an MD5 digest and a path, in either order.
const DEBIAN_LISTS: [&str; 2] = ["/var/lib/dpkg/status", "/var/lib/ucf/hashfile"];

impl Probes<'_> {
    /// Those of `paths` whose digest is the one that dpkg, ucf or rpm recorded. A database that cannot be
    /// read vouches for nothing.
    pub fn unchanged_since_shipped<'p>(&self, paths: &[&'p str]) -> BTreeSet<&'p str> {
        let root = &self.system.root;
        let mut spellings = BTreeMap::<String, Vec<&str>>::new();
        for &path in paths {
            for spelling in self.spellings(path) {
                spellings.entry(spelling).or_default().push(path);
            }
        }
        let mut unchanged = BTreeSet::new();
        if spellings.is_empty() {
            return unchanged;
        }
        let mut compare = |listed: &str, algorithm: Algorithm, digest: &str| {
            for &path in spellings.get(listed).into_iter().flatten() {
                if algorithm.of_file(self, Path::new(path)).ok().flatten().as_deref() == Some(digest) {
                    unchanged.insert(path);
                }
            }
        };
        for list in DEBIAN_LISTS.into_iter().filter_map(|list| root.read_text(list).ok().flatten()) {
            for line in list.lines() {
                let mut words = line.split_whitespace();
                if let (Some(first), Some(second)) = (words.next(), words.next()) {
                    compare(first, Algorithm::Md5, second);
                    compare(second, Algorithm::Md5, first);
                }
            }
        }
        let _ = each_header(root, &mut |header| {
            let digests = header.texts(Tag::FileDigests);
            for (path, digest) in header.paths()?.iter().zip(&digests) {
                if spellings.contains_key(path)
                    && let Some(algorithm) = digest_algorithm(header)
                {
                    compare(path, algorithm, digest);
                }
            }
            Ok(())
        });
        unchanged
    }

    /// The vendor's own versions of a file, where the system keeps any.
    pub fn shipped_copies(&self, path: &str) -> Vec<String> {
        let places = |path: &String| {
            [
                format!("/usr{path}"),
                format!("/usr/share/factory{path}"),
                // Debian's install scripts copy these into /etc, so dpkg has no digest for them there.
                format!("/usr/share/base-files{}", path.strip_prefix("/etc").unwrap_or(path)),
                format!("/usr/share/openssh{}", path.strip_prefix("/etc/ssh").unwrap_or(path)),
                format!("/var/lib/ucf/cache/{}", path.replace('/', ":")),
                format!("{path}.rpmnew"),
                format!("{path}.dpkg-dist"),
                format!("{path}.ucf-dist"),
            ]
        };
        // A link in /usr/etc can lead back to the very file that the site edits.
        let live = self.real_path(path);
        let copies = self.spellings(path).iter().flat_map(places).collect::<Vec<_>>();
        copies
            .iter()
            .filter(|copy| self.real_path(copy) != live)
            .filter_map(|copy| self.system.root.read_text(copy).ok().flatten())
            .collect()
    }

    fn spellings(&self, path: &str) -> BTreeSet<String> {
        self.real_path(path).into_iter().chain([path.to_owned()]).collect()
    }

    fn real_path(&self, path: &str) -> Option<String> {
        let found = self.system.root.find(Path::new(path), true).ok()??;
        Some(found.real.to_string_lossy().into_owned())
    }
}
