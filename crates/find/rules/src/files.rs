//! Finds and reads the YAML and JSON files that a person names.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::located::{Located, Reader};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0} is over the limit of {limit} MiB", limit = MAX_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{0}:{line}: {kind}", line = .1.line, kind = .1.kind)]
    Parse(String, stanchion_yaml::Error),
}

/// Lists each file under `paths` once, in order of name, with an error for each folder that cannot be read. A
/// file that is given directly may have any name.
pub(crate) fn find(paths: &[PathBuf]) -> Vec<Result<PathBuf, FileError>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = pending.pop() {
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            continue;
        }
        if path.as_os_str() == "-" || !path.is_dir() {
            found.push(Ok(path));
            continue;
        }
        match path
            .read_dir()
            .and_then(|all| all.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>())
        {
            Ok(mut entries) => {
                entries.sort();
                pending.extend(entries.into_iter().rev().filter(|entry| is_searched(entry)));
            }
            Err(error) => found.push(Err(FileError::Read(path, error))),
        }
    }
    found
}

/// Whether a folder's entry is a YAML or JSON file, or a folder that is not hidden.
fn is_searched(entry: &Path) -> bool {
    if entry.is_dir() {
        return entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."));
    }
    let ending = entry.extension().unwrap_or_default();
    // A pipe is skipped because reading it might never end. A broken link is kept so that it is reported.
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        && (entry.is_file() || !entry.exists())
}

/// Reads a file as text, in the encoding of its byte-order mark or else UTF-8. `-` is standard input.
pub(crate) fn read(path: &Path) -> Result<String, FileError> {
    let source: io::Result<Box<dyn Read>> = match path.as_os_str() == "-" {
        true => Ok(Box::new(io::stdin())),
        false => File::open(path).map(|file| Box::new(file) as _),
    };
    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let size = read.map_err(|error| FileError::Read(path.into(), error))?;
    if size as u64 > MAX_BYTES {
        return Err(FileError::TooLarge(path.into()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Returns the name and text of every file under `paths`, all of which must be readable.
pub(crate) fn read_all(paths: &[PathBuf]) -> Result<Vec<(String, String)>, FileError> {
    let named = |path: PathBuf| Ok((path.display().to_string(), read(&path)?));
    find(paths).into_iter().map(|path| named(path?)).collect()
}

/// Parses the YAML or JSON documents in `text`, and replaces each list by its items. Errors start with `name`.
pub(crate) fn documents(name: &str, text: &str) -> Result<Vec<Located>, FileError> {
    let mut documents = Vec::new();
    let read = Reader::default().read(text, &mut documents);
    read.map_err(|error| FileError::Parse(name.into(), error))?;
    Ok(documents.into_iter().flat_map(flatten_lists).collect())
}

/// Returns the items of a bare list or a `kind: List`, at any depth. Any other document is returned as it is.
pub(crate) fn flatten_lists(document: Located) -> Vec<Located> {
    let value = &document.value;
    let is_list = value.text_at(&["kind"]).to_lowercase().ends_with("list")
        && value.at(&["metadata", "name"]).is_null();
    match value {
        stanchion_cel::Value::List(_) => document.items().flat_map(flatten_lists).collect(),
        _ if is_list || value.get("kind").is_some() && !value.at(&["items"]).items().is_empty() => {
            let items = document.get("items").map(flatten_lists).unwrap_or_default();
            items.into_iter().map(|item| with_kind_of_list(value, item)).collect()
        }
        _ => vec![document],
    }
}

/// Gives an item the apiVersion and kind that its list implies, since the items of a `PodList` from the API
/// server have none.
fn with_kind_of_list(list: &stanchion_cel::Value, item: Located) -> Located {
    let kind = list.text_at(&["kind"]);
    let kind =
        ["List", "list", "LIST"].into_iter().find_map(|end| kind.strip_suffix(end)).unwrap_or_default();
    if kind.is_empty() || item.value.get("kind").is_some() || item.value.get("apiVersion").is_some() {
        return item;
    }
    item.with_texts(&[("apiVersion", list.text_at(&["apiVersion"])), ("kind", kind)])
}
