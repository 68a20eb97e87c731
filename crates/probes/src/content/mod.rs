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
use crate::secrets::Secrets;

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
    yaml: OnceCell<Result<Vec<yaml_tree::Node>, Problem>>,
}

impl Text {
    pub fn new(path: &Path, body: String) -> Self {
        Self { path: path.to_owned(), body, secrets: OnceCell::new(), yaml: OnceCell::new() }
    }

    /// A stretch of the text, with any secrets in it marked.
    pub fn value(&self, at: Range<usize>) -> Value<'static> {
        self.secrets.get_or_init(|| Secrets::in_file(&self.path, &self.body)).value(&self.body, at)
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
            each_text(&|text, sink| search.read(text, sink))
        }
        Format::Xml => each_text(&|text, sink| xml::read(query, text, sink)),
        Format::Yaml => each_text(&|text, sink| yaml::read(query, text, sink)),
        Format::Hash => paths.iter().try_for_each(|path| hash::read(probes, query, path, sink)),
    }
}
