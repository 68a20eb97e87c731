//! The documents that make up some content, and how they refer to one another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stanchion_xml::{Document, Element, Error};

use crate::source::{self, read_document};
use crate::{Benchmark, names};

/// Where to find things, for content that leaves a choice.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    pub stream_id: Option<String>,
    /// The id of a `component-ref` among the checklists.
    pub checklist_id: Option<String>,
    pub benchmark_id: Option<String>,
    /// CPE dictionaries, beyond those of the content itself.
    pub dictionaries: Vec<PathBuf>,
    /// OVAL files that stand in for the references with the same file name.
    pub check_files: Vec<PathBuf>,
    /// Holds copies of remote components, under their file names.
    pub local_files: Option<PathBuf>,
}

/// Why a reference leads to no document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    #[error("{0} is remote, and was not fetched")]
    Remote(String),
    #[error("{0} is not part of the content, nor a file beside it")]
    Absent(String),
}

/// A source data stream, an XCCDF benchmark with the files beside it, or OVAL definitions.
pub struct Content {
    main: Document,
    locator: Locator,
    dictionaries: Vec<Document>,
    /// By the reference that names them.
    beside: BTreeMap<String, Document>,
}

impl Content {
    /// Content that is complete in itself. Nothing is read from the disk.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self, Error> {
        Self::new(source::document(name, bytes)?, Locator::default())
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_with(path, Locator::default())
    }

    pub fn open_with(path: &Path, locator: Locator) -> Result<Self, Error> {
        let mut content = Self::new(read_document(path)?, locator.clone())?;
        let is_benchmark = content.root().name() == "Benchmark";
        let its_own = is_benchmark.then(|| dictionary_beside(path)).flatten();
        for dictionary in locator.dictionaries.iter().chain(&its_own) {
            let document = read_document(dictionary)?;
            content.load(check_references(document.root()), dictionary.parent())?;
            content.dictionaries.push(document);
        }
        let references = match content.stream()? {
            Some(stream) => stream
                .descendants()
                .filter_map(target)
                .filter(|to| is_remote(to))
                .map(str::to_owned)
                .collect(),
            None => check_references(content.root()),
        };
        content.load(references, path.parent())?;
        Ok(content)
    }

    fn new(main: Document, locator: Locator) -> Result<Self, Error> {
        let root = main.root();
        match root.name() {
            "data-stream-collection" | "Benchmark" | "oval_definitions" => {}
            "Tailoring" => return Err(root.error("this is a tailoring file; give it as --tailoring-file")),
            other => {
                let expected = "a source data stream, an XCCDF benchmark or OVAL definitions";
                return Err(root.error(format!("expected {expected}, found <{other}>")));
            }
        }
        Ok(Self { main, locator, dictionaries: Vec::new(), beside: BTreeMap::new() })
    }

    fn load(&mut self, references: Vec<String>, folder: Option<&Path>) -> Result<(), Error> {
        for reference in references {
            let name = reference.rsplit('/').next().unwrap_or_default();
            let given =
                self.locator.check_files.iter().find(|file| file.file_name().is_some_and(|n| n == name));
            let usual = match is_remote(&reference) {
                true => self.locator.local_files.as_ref().map(|folder| folder.join(name)),
                false => folder.map(|folder| folder.join(&reference)),
            };
            if let Some(path) = given.cloned().or(usual.filter(|path| path.is_file()))
                && !self.beside.contains_key(&reference)
            {
                self.beside.insert(reference, read_document(&path)?);
            }
        }
        Ok(())
    }

    /// The files that were read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.main]
            .into_iter()
            .chain(&self.dictionaries)
            .chain(self.beside.values())
            .map(|one| Path::new(one.name()))
    }

    /// The root element of the main document.
    pub fn root(&self) -> Element<'_> {
        self.main.root()
    }

    /// The data stream in use, if the content is a collection of them.
    pub fn stream(&self) -> Result<Option<Element<'_>>, Error> {
        if self.root().name() != "data-stream-collection" {
            return Ok(None);
        }
        let streams = self.root().named("data-stream");
        names::choose(self.root(), "data stream", streams, self.locator.stream_id.as_deref()).map(Some)
    }

    /// The `component-ref`s in one list of the stream: `checklists`, `checks` or `dictionaries`.
    pub fn references(&self, list: &'static str) -> Vec<Element<'_>> {
        let lists = self.stream().ok().flatten().into_iter().flat_map(|stream| stream.named(list));
        lists.flat_map(|list| list.named("component-ref")).collect()
    }

    /// The root element of the document that a `component-ref` points at.
    pub fn component(&self, reference: Element) -> Result<Element<'_>, Missing> {
        let to = target(reference).unwrap_or_default();
        let inside = |id| self.root().children().find(|c| c.attribute("id") == Some(id))?.children().next();
        to.strip_prefix('#').and_then(inside).map_or_else(|| self.file(to), Ok)
    }

    /// The component that one of the stream's lists has under this `component-ref` id.
    pub fn listed(&self, list: &'static str, id: &str) -> Result<Element<'_>, Error> {
        let reference =
            names::choose(self.root(), "component-ref", self.references(list).into_iter(), Some(id))?;
        self.component(reference).map_err(|missing| reference.error(missing.to_string()))
    }

    /// What a document is called as a file of its own.
    pub fn file_name_of<'a>(&'a self, root: Element<'a>) -> &'a str {
        let reference = self.references("checks").into_iter().find(|r| self.component(*r) == Ok(root));
        let uri = reference.and_then(|reference| reference.attribute("id")).map(|id| format!("#{id}"));
        let mut catalogs = self.stream().ok().flatten().into_iter().flat_map(Element::descendants);
        let entry = catalogs.find(|entry| uri.is_some() && entry.attribute("uri") == uri.as_deref());
        let own = || root.document().name().rsplit('/').next().unwrap_or_default();
        entry.and_then(|entry| entry.attribute("name")).unwrap_or_else(own)
    }

    fn file(&self, reference: &str) -> Result<Element<'_>, Missing> {
        let missing = if is_remote(reference) { Missing::Remote } else { Missing::Absent };
        self.beside.get(reference).map(Document::root).ok_or_else(|| missing(reference.to_owned()))
    }

    /// The document that `href` means where `from` says it.
    pub fn resolve(&self, from: Element, href: &str) -> Result<Element<'_>, Missing> {
        let stream = self.stream().ok().flatten().filter(|_| std::ptr::eq(from.document(), &self.main));
        let Some(stream) = stream else { return self.file(href) };
        let references = || stream.children().flat_map(|list| list.named("component-ref"));
        let holds_it = |reference: &Element| {
            self.component(*reference).is_ok_and(|root| from.ancestors().any(|a| a == root))
        };
        // Its own catalog first. The others' help content whose catalogs are incomplete.
        let mut catalogs = references().filter(holds_it).chain(references()).flat_map(Element::descendants);
        let uri = catalogs
            .find(|entry| entry.attribute("name") == Some(href))
            .and_then(|entry| entry.attribute("uri"));
        let id = uri.unwrap_or(href).trim_start_matches('#');
        references()
            .find(|reference| reference.attribute("id") == Some(id))
            .map_or_else(|| self.file(href), |r| self.component(r))
    }

    /// `None` for a lone OVAL file.
    pub fn benchmark(&self) -> Result<Option<Benchmark<'_>>, Error> {
        let root = self.root();
        let element = match (root.name(), &self.locator.checklist_id) {
            ("oval_definitions", _) => return Ok(None),
            ("Benchmark", _) => root,
            (_, Some(id)) => self.listed("checklists", id)?,
            (_, None) => {
                self.stream()?;
                let listed = self.references("checklists").into_iter().filter_map(|r| self.component(r).ok());
                let benchmarks = listed.filter(|element| element.name() == "Benchmark");
                names::choose(root, "benchmark", benchmarks, self.locator.benchmark_id.as_deref())?
            }
        };
        Benchmark::new(element).map(Some)
    }

    /// CPE dictionaries and platform specifications that are documents of their own.
    pub(crate) fn dictionaries(&self) -> Vec<Element<'_>> {
        let listed = self.references("dictionaries").into_iter().filter_map(|r| self.component(r).ok());
        self.dictionaries.iter().map(Document::root).chain(listed).collect()
    }
}

fn target(reference: Element<'_>) -> Option<&str> {
    reference.prefixed_attribute("href")
}

fn is_remote(reference: &str) -> bool {
    reference.contains("://")
}

fn check_references(root: Element) -> Vec<String> {
    let is_oval =
        |e: &Element| e.ancestors().take(2).any(|e| e.attribute("system") == Some(stanchion_oval::NAMESPACE));
    let mut references: Vec<_> =
        root.descendants().filter(is_oval).filter_map(|e| e.attribute("href")).collect();
    references.sort_unstable();
    references.dedup();
    references.into_iter().map(str::to_owned).collect()
}

/// `NAME-xccdf.xml` is published with `NAME-cpe-dictionary.xml`.
fn dictionary_beside(benchmark: &Path) -> Option<PathBuf> {
    let (product, _) = benchmark.file_name()?.to_str()?.rsplit_once("xccdf")?;
    Some(benchmark.with_file_name(format!("{product}cpe-dictionary.xml"))).filter(|path| path.is_file())
}
