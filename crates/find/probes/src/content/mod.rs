//! Probes that look inside files.

mod hash;
mod text;
mod xml;
mod yaml;
mod yaml_path;
pub(crate) mod yaml_tree;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stanchion_oval::{Problem, Query, Sink, Value};

pub(crate) use hash::Algorithm;
pub(crate) use yaml::inline_yaml;
pub use yaml::yaml_alternatives;

use crate::Probes;
use crate::files::supplied;
use crate::secrets::{Access, Secrets};

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Text,
    Xml,
    Yaml,
    Hash,
}

/// A file's text, with what has been worked out from it.
pub(crate) struct Text {
    path: PathBuf,
    /// Bytes that are not UTF-8 have become U+FFFD.
    pub body: String,
    secrets: OnceCell<Secrets>,
    access: OnceCell<Access>,
    yaml: OnceCell<Result<Vec<yaml_tree::Node>, Problem>>,
}

impl Text {
    pub fn new(path: &Path, body: String) -> Self {
        Self {
            path: path.to_owned(),
            body,
            secrets: OnceCell::new(),
            access: OnceCell::new(),
            yaml: OnceCell::new(),
        }
    }

    /// A stretch of the text, in which only what has the shape of a secret is withheld.
    pub fn value(&self, at: Range<usize>) -> Value<'static> {
        self.secrets().value(&self.body, at)
    }

    fn secrets(&self) -> &Secrets {
        self.secrets.get_or_init(|| Secrets::in_file(&self.path, &self.body))
    }

    /// A supplied file has no mode. It counts as public, and Secrets among them are known by their shape.
    pub fn access(&self, probes: &Probes) -> Access {
        *self.access.get_or_init(|| match supplied(probes.system, &self.path) {
            Some(_) => Access::Public,
            None => Access::of_file(&probes.system.root, &self.path),
        })
    }
}

pub(crate) fn read(
    probes: &Probes,
    format: Format,
    query: &Query,
    paths: &[Arc<Path>],
    sink: &mut Sink,
) -> Result<(), Problem> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut each_text = |read: &dyn Fn(&Text, &mut Sink) -> Result<(), Problem>| {
        for path in paths {
            match probes.text(path)? {
                Some(text) => {
                    read(&text, sink).map_err(|problem| format!("{}: {problem}", path.display()))?
                }
                // A walk meets all sorts of files. One that a rule names had better be readable.
                None if query.behavior("recurse_direction") == Some("down") => {}
                None => probes.system.root.refuse_a_trap(path)?,
            }
        }
        Ok(())
    };
    match format {
        Format::Text => {
            let search = text::Search::new(query)?;
            each_text(&|text, sink| search.read(probes, text, sink))
        }
        Format::Xml => each_text(&|text, sink| xml::read(query, text, text.access(probes), sink)),
        Format::Yaml => each_text(&|text, sink| yaml::read(query, text, text.access(probes), sink)),
        Format::Hash => paths.iter().try_for_each(|path| hash::read(probes, query, path, sink)),
    }
}
