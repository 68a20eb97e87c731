//! `rpmverifyfile`: whether files are still as their packages shipped them, as `rpm --verify` has it.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use rustix::fs::FileType;
use stanchion_oval::{Fields, Item, Problem, Query, Sink, Value};

use super::Package;
use super::database::each_header;
use super::header::{Header, Tag};
use crate::content::Algorithm;
use crate::files::{Entry, Found};
use crate::probes::Answer;
use crate::{Probes, accounts};

const CONFIG: usize = 1;
const GHOST: usize = 1 << 6;
const FLAGS: [(&str, usize); 5] = [
    ("configuration_file", CONFIG),
    ("documentation_file", 1 << 1),
    ("ghost_file", GHOST),
    ("license_file", 1 << 7),
    ("readme_file", 1 << 8),
];

/// Each with its bit in a package's `%verify` flags.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    Digest = 1,
    Size = 1 << 1,
    Link = 1 << 2,
    User = 1 << 3,
    Group = 1 << 4,
    Time = 1 << 5,
    Mode = 1 << 6,
    Device = 1 << 7,
    Capabilities = 1 << 8,
}

/// The entity, and the behavior that turns it off.
const CHECKS: [(&str, &str, Check); 10] = [
    ("size_differs", "nosize", Check::Size),
    ("mode_differs", "nomode", Check::Mode),
    ("md5_differs", "nomd5", Check::Digest),
    ("filedigest_differs", "nofiledigest", Check::Digest),
    ("device_differs", "nordev", Check::Device),
    ("link_mismatch", "nolinkto", Check::Link),
    ("ownership_differs", "nouser", Check::User),
    ("group_differs", "nogroup", Check::Group),
    ("mtime_differs", "nomtime", Check::Time),
    ("capabilities_differ", "nocaps", Check::Capabilities),
];

struct Verifier<'a> {
    probes: &'a Probes<'a>,
    /// The bits of the checks that the object turns off.
    skipped: usize,
    users: HashMap<String, u32>,
    groups: HashMap<String, u32>,
}

pub(crate) fn rpm_verify_file(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let is_set = |behavior| query.switch(behavior) == Some(true);
    let skipped =
        CHECKS.iter().filter(|(_, off, _)| is_set(off)).fold(0, |bits, (.., check)| bits | *check as usize);
    let left_out =
        if is_set("noconfigfiles") { CONFIG } else { 0 } | if is_set("noghostfiles") { GHOST } else { 0 };
    let (users, groups) = (accounts::ids_by_name(probes, "passwd")?, accounts::ids_by_name(probes, "group")?);
    let verifier = Verifier { probes, skipped, users, groups };
    let filepath = query.required("filepath")?;
    let aliases = verifier.aliases(filepath.literals().unwrap_or_default())?;
    Ok(each_header(&probes.system.root, &mut |header| {
        let package = Package::new(header);
        let about = Item::default().with("name", &*package.name).with("epoch", package.epoch());
        let about = about
            .with("version", &*package.version)
            .with("release", &*package.release)
            .with("arch", &*package.arch);
        if !query.selects(&about)? {
            return Ok(());
        }
        let shipped = OnceCell::new();
        for (index, path) in header.paths()?.iter().enumerate() {
            let stated = if filepath.accepts_text(path)? {
                Some(path.as_str())
            } else {
                verifier.alias_of(path, &aliases)?
            };
            let Some(stated) = stated else { continue };
            let shipped = shipped.get_or_init(|| Shipped::new(header));
            let file = PackagedFile::new(&verifier, &about, shipped, index, stated)?;
            if file.number(Tag::FileFlags) & left_out == 0 {
                sink.offer(&file, || file.item(&package));
                file.problem.take().map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    })?)
}

/// Stated paths by their last part, each with where it really is.
type Aliases = HashMap<String, Vec<(String, std::path::PathBuf)>>;

impl Verifier<'_> {
    fn aliases(&self, stated: &[Value]) -> Result<Aliases, Problem> {
        let mut aliases = Aliases::new();
        for path in stated.iter().map(Value::text) {
            if let Some(found) = self.probes.system.root.find(Path::new(&*path), false)? {
                aliases
                    .entry(found.name.to_string_lossy().into_owned())
                    .or_default()
                    .push((path.into_owned(), found.real));
            }
        }
        Ok(aliases)
    }

    /// A package may say `/sbin/x` of the file that a walk finds as `/usr/sbin/x`.
    fn alias_of<'s>(&self, packaged: &str, aliases: &'s Aliases) -> Result<Option<&'s str>, Problem> {
        let Some(candidates) = packaged.rsplit('/').next().and_then(|name| aliases.get(name)) else {
            return Ok(None);
        };
        let real = self.probes.system.root.find(Path::new(packaged), false)?.map(|found| found.real);
        Ok(candidates
            .iter()
            .find(|(_, place)| Some(place) == real.as_ref())
            .map(|(stated, _)| stated.as_str()))
    }
}

/// A package's columns about its files.
struct Shipped<'b> {
    numbers: HashMap<usize, Vec<usize>>,
    texts: HashMap<usize, Vec<Cow<'b, str>>>,
    algorithm: Option<Algorithm>,
}

impl<'b> Shipped<'b> {
    fn new(header: &Header<'b>) -> Self {
        use Tag::*;
        let numbers = [
            FileSizes,
            LongFileSizes,
            FileStates,
            FileModes,
            FileDevices,
            FileTimes,
            FileFlags,
            FileVerifyFlags,
        ];
        let texts = [FileDigests, FileLinks, FileUsers, FileGroups, FileCapabilities];
        Self {
            numbers: numbers.map(|tag| (tag as usize, header.numbers(tag))).into(),
            texts: texts.map(|tag| (tag as usize, header.texts(tag))).into(),
            algorithm: match header.numbers(FileDigestAlgorithm).first() {
                None | Some(1) => Some(Algorithm::Md5),
                Some(2) => Some(Algorithm::Sha1),
                Some(8) => Some(Algorithm::Sha256),
                Some(9) => Some(Algorithm::Sha384),
                Some(10) => Some(Algorithm::Sha512),
                Some(11) => Some(Algorithm::Sha224),
                Some(_) => None,
            },
        }
    }
}

pub(super) fn digest_algorithm(header: &Header) -> Option<Algorithm> {
    Shipped::new(header).algorithm
}

/// Each check is made only when a filter or the item asks for it: a digest reads the whole file.
struct PackagedFile<'a> {
    verifier: &'a Verifier<'a>,
    about: &'a Item,
    shipped: &'a Shipped<'a>,
    index: usize,
    path: &'a str,
    found: Option<Found>,
    digest_differs: OnceCell<Result<bool, Problem>>,
    problem: RefCell<Option<Problem>>,
}

impl<'a> PackagedFile<'a> {
    fn new(
        verifier: &'a Verifier<'a>,
        about: &'a Item,
        shipped: &'a Shipped<'a>,
        index: usize,
        path: &'a str,
    ) -> Result<Self, Problem> {
        let (digest_differs, problem) = Default::default();
        let mut file = Self { verifier, about, shipped, index, path, found: None, digest_differs, problem };
        let root = &verifier.probes.system.root;
        // Any other state means that rpm did not put this package's version of the file there.
        if file.number(Tag::FileStates) == 0 {
            file.found = root.find(Path::new(path), false)?;
        }
        // Like rpm, accept a link in a directory's place if root or the directory's owner made it.
        if let Some(link) = file.found.as_ref().map(|found| found.status).filter(|status| status.is_link())
            && FileType::from_raw_mode(file.number(Tag::FileModes) as u32) == FileType::Directory
            && let Some(target) = root.find(Path::new(path), true)?
            && target.status.is_directory()
            && [0, target.status.user].contains(&link.user)
        {
            file.found = Some(target);
        }
        Ok(file)
    }

    fn column(&self, tag: Tag) -> Option<usize> {
        self.shipped.numbers.get(&(tag as usize))?.get(self.index).copied()
    }

    fn number(&self, tag: Tag) -> usize {
        self.column(tag).unwrap_or(0)
    }

    fn text(&self, tag: Tag) -> &str {
        self.shipped
            .texts
            .get(&(tag as usize))
            .and_then(|column| column.get(self.index))
            .map_or("", |text| text)
    }

    /// `None` if that cannot be told.
    fn differs(&self, check: Check) -> Result<Option<bool>, Problem> {
        let asked = self.column(Tag::FileVerifyFlags).unwrap_or(usize::MAX) & check as usize != 0;
        let Some(found) = self.found.as_ref().filter(|_| asked) else { return Ok(Some(false)) };
        let (status, is_ghost) = (found.status, self.number(Tag::FileFlags) & GHOST != 0);
        let has_content = status.is_regular() && !is_ghost;
        let mode = self.number(Tag::FileModes) as u32;
        Ok(Some(match check {
            Check::Size => {
                has_content
                    && status.size as usize
                        != self.number(Tag::FileSizes).max(self.number(Tag::LongFileSizes))
            }
            Check::Time => has_content && status.modified as usize != self.number(Tag::FileTimes),
            Check::Digest => {
                has_content && self.digest_differs.get_or_init(|| self.compare_digests()).clone()?
            }
            Check::Link => status.is_link() && !is_ghost && found.link_target()? != self.text(Tag::FileLinks),
            Check::Mode => {
                !status.is_link() && (status.mode ^ mode) & if is_ghost { 0o7777 } else { 0o177_777 } != 0
            }
            Check::User => self.verifier.users.get(self.text(Tag::FileUsers)) != Some(&status.user),
            Check::Group => self.verifier.groups.get(self.text(Tag::FileGroups)) != Some(&status.group),
            Check::Device => {
                let device =
                    |kind| matches!(kind, FileType::BlockDevice | FileType::CharacterDevice).then_some(kind);
                let (actual, shipped) = (device(status.file_type()), device(FileType::from_raw_mode(mode)));
                actual != shipped
                    || (actual.is_some()
                        && status.special_device as u16 != self.number(Tag::FileDevices) as u16)
            }
            Check::Capabilities => {
                let has = Entry::found(Path::new(self.path), found)
                    .extended_attribute("security.capability")?
                    .is_some();
                match (has, !self.text(Tag::FileCapabilities).is_empty()) {
                    (true, true) => return Ok(None),
                    (has, shipped_with) => status.is_regular() && has != shipped_with,
                }
            }
        }))
    }

    fn compare_digests(&self) -> Result<bool, Problem> {
        let algorithm =
            self.shipped.algorithm.ok_or_else(|| format!("{} has a digest of an unknown kind", self.path))?;
        let actual = algorithm.of_file(self.verifier.probes, Path::new(self.path))?;
        Ok(actual.as_deref() != Some(self.text(Tag::FileDigests)))
    }

    fn property(&self, name: &str) -> Option<Value<'static>> {
        if let Some((_, flag)) = FLAGS.iter().find(|(entity, _)| *entity == name) {
            return Some((self.number(Tag::FileFlags) & flag != 0).into());
        }
        let (.., check) = CHECKS.iter().find(|(entity, ..)| *entity == name)?;
        let differs =
            if self.verifier.skipped & *check as usize == 0 { self.differs(*check) } else { Ok(None) };
        let word = match differs.map_err(|problem| self.problem.replace(Some(problem))) {
            Ok(Some(true)) => "fail",
            Ok(Some(false)) => "pass",
            Ok(None) | Err(_) => "not performed",
        };
        Some(Value::Text(word.into()))
    }

    fn item(&self, package: &Package) -> Item {
        let item =
            self.about.clone().with("filepath", self.path).with("extended_name", package.extended_name());
        let checks = CHECKS.map(|(name, ..)| name).into_iter();
        checks
            .chain(FLAGS.map(|(name, _)| name))
            .fold(item, |item, name| item.with_each(name, self.property(name)))
    }
}

impl Fields for PackagedFile<'_> {
    fn visit(&self, name: &str, each: &mut dyn FnMut(&Value)) {
        match name {
            "filepath" => each(&Value::Text(self.path.into())),
            _ => self.about.values(name).chain(&self.property(name)).for_each(each),
        }
    }
}
