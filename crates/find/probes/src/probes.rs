use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use stanchion_oval::{Collection, Collector, Flag, Item, Problem, Query, Sink, SystemInfo};

use crate::content::{self, Text};
use crate::files::{self, Selection};
use crate::layout::{self, Program};
use crate::live::{self, Bus, MountTable};
use crate::packages::{self, Package};
use crate::release::{self, OsRelease};
use crate::system::Kind;
use crate::{System, accounts};

/// Texts are kept so that each is read once. Past this, as when rules read every log, they are not.
const MAX_REMEMBERED_BYTES: usize = 64 << 20;

/// Why a probe has no items to give.
#[derive(Clone)]
pub(crate) struct Unanswered(Flag, Problem);

impl Unanswered {
    pub fn not_applicable(why: &str) -> Self {
        Self(Flag::NotApplicable, why.to_owned())
    }

    pub fn not_collected(why: &str) -> Self {
        Self(Flag::NotCollected, why.to_owned())
    }
}

impl From<Problem> for Unanswered {
    fn from(problem: Problem) -> Self {
        Self(Flag::Error, problem)
    }
}

pub(crate) type Answer<T = ()> = Result<T, Unanswered>;
type Probe = fn(&Probes, &Query, &mut Sink) -> Answer;

pub struct Probes<'s> {
    pub(crate) system: &'s System,
    texts: RefCell<(HashMap<OsString, Rc<Text>>, usize)>,
    warnings: RefCell<BTreeSet<String>>,
    pub(crate) mounts: OnceCell<Result<MountTable, Problem>>,
    pub(crate) programs: OnceCell<Result<Vec<Program>, Problem>>,
    pub(crate) rpms: OnceCell<Result<Vec<Package>, Problem>>,
    pub(crate) debs: OnceCell<Result<Vec<Item>, Problem>>,
    pub(crate) bus: OnceCell<Answer<Bus>>,
}

impl<'s> Probes<'s> {
    pub(crate) fn new(system: &'s System) -> Self {
        Self {
            system,
            texts: RefCell::default(),
            warnings: RefCell::default(),
            mounts: OnceCell::new(),
            programs: OnceCell::new(),
            rpms: OnceCell::new(),
            debs: OnceCell::new(),
            bus: OnceCell::new(),
        }
    }

    /// What the user should know about the answers given so far.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.borrow().iter().cloned().collect()
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.warnings.borrow_mut().insert(warning.to_owned());
    }

    pub fn system_info(&self) -> SystemInfo {
        let read = |path| self.text(path).ok().flatten().map(|text| text.body.clone()).unwrap_or_default();
        let release = OsRelease::read(&self.system.root);
        let kernel = (self.system.kind != Kind::Root).then(rustix::system::uname);
        let named = || read("/etc/hostname").lines().next().unwrap_or(SystemInfo::UNNAMED).trim().to_owned();
        SystemInfo {
            host_name: kernel.as_ref().map_or_else(named, |k| k.nodename().to_string_lossy().into_owned()),
            id: Some(release::target_id(&self.system.root, &release)),
            os_name: release.get("NAME").unwrap_or_default().to_owned(),
            os_version: release.get("VERSION_ID").unwrap_or_default().to_owned(),
            architecture: kernel.map(|k| k.machine().to_string_lossy().into_owned()).unwrap_or_default(),
        }
    }

    /// A file's text, or `None` if there is no regular file there.
    pub(crate) fn text(&self, path: impl AsRef<Path>) -> Result<Option<Rc<Text>>, Problem> {
        let path = path.as_ref();
        if let Some(text) = self.texts.borrow().0.get(path.as_os_str()) {
            return Ok(Some(text.clone()));
        }
        let body = match files::supplied(self.system, path) {
            Some(supplied) => supplied.clone()?,
            None => match self.system.root.read(path)? {
                Some(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                None => return Ok(None),
            },
        };
        let text = Rc::new(Text::new(path, body));
        let (remembered, bytes) = &mut *self.texts.borrow_mut();
        if *bytes + text.body.len() <= MAX_REMEMBERED_BYTES {
            *bytes += text.body.len();
            remembered.insert(path.into(), text.clone());
        }
        Ok(Some(text))
    }

    fn answer(&self, query: &Query) -> Collection {
        let probe: Probe = match (query.family(), query.kind()) {
            ("independent", "family") => live::family,
            ("independent", "yamlfilecontent") => content::inline_yaml,
            ("independent", "environmentvariable58") => live::environment,
            ("unix", "file") => layout::files,
            ("unix", "password") => accounts::password,
            ("unix", "shadow") => accounts::shadow,
            ("unix", "symlink") => files::symlink,
            ("unix", "sysctl") => live::sysctl,
            ("unix", "uname") => live::uname,
            ("unix", "interface") => live::interface,
            ("unix", "process58") => live::process,
            ("linux", "partition") => live::partition,
            ("linux", "inetlisteningservers") => live::listening_servers,
            ("linux", "selinuxboolean") => live::selinux_boolean,
            ("linux", "selinuxsecuritycontext") => live::process_context,
            ("linux", "systemdunitproperty") => live::unit_property,
            ("linux", "systemdunitdependency") => live::unit_dependency,
            ("linux", "dpkginfo") => packages::dpkg_info,
            ("linux", "rpminfo") => packages::rpm_info,
            ("linux", "rpmverifyfile") => packages::rpm_verify_file,
            (family, kind) => {
                return Collection::flagged(
                    Flag::Error,
                    format!("the test type {kind}_test ({family}) is not supported"),
                );
            }
        };
        let mut sink = query.sink();
        match probe(self, query, &mut sink) {
            Ok(()) => sink.finish(),
            Err(Unanswered(flag, problem)) => Collection::flagged(flag, problem),
        }
    }
}

impl Collector for Probes<'_> {
    fn collect(&self, queries: &[Query]) -> Vec<Collection> {
        let mut selections = Vec::new();
        let mut answer_unless_walked = |query| match Selection::new(query) {
            None => Some(self.answer(query)),
            Some(Err(problem)) => Some(Collection::flagged(Flag::Error, problem)),
            Some(Ok(selection)) => {
                selections.push(selection);
                None
            }
        };
        let answers: Vec<_> = queries.iter().map(&mut answer_unless_walked).collect();
        let mut walked = files::collect(self, &selections).into_iter();
        answers.into_iter().filter_map(|answer| answer.or_else(|| walked.next())).collect()
    }
}

/// Keeps the items that the query's own entities select.
pub(crate) fn select(query: &Query, sink: &mut Sink, items: impl IntoIterator<Item = Item>) -> Answer {
    for item in items {
        if query.selects(&item)? {
            sink.push(item);
        }
    }
    Ok(())
}
