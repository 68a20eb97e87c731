//! Finds and reads the YAML and JSON files that a person names.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::yaml::{Located, Reader};

const MAX_BYTES: u64 = 256 << 20;

/// Each file once, in order of name, or why a path cannot be read. A file that is named counts
/// whatever it is called. In a folder, hidden folders are passed over, and only YAML and JSON count.
pub(crate) fn find(paths: &[PathBuf]) -> Vec<anyhow::Result<PathBuf>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut ahead: Vec<_> = paths.iter().rev().cloned().collect();
    while let Some(path) = ahead.pop() {
        if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            continue;
        }
        if path.as_os_str() == "-" || !path.is_dir() {
            found.push(Ok(path));
            continue;
        }
        match path.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()) {
            Ok(mut entries) => {
                entries.sort();
                ahead.extend(entries.into_iter().rev().filter(|entry| counts(entry)));
            }
            Err(error) => found.push(Err(anyhow!("cannot read {}: {error}", path.display()))),
        }
    }
    found
}

fn counts(entry: &Path) -> bool {
    if entry.is_dir() {
        return entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."));
    }
    let ending = entry.extension().unwrap_or_default();
    // A pipe would never end, but a link to nothing is to be reported.
    ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        && (entry.is_file() || !entry.exists())
}

/// `-` is standard input.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let source: io::Result<Box<dyn Read>> = match path.as_os_str() == "-" {
        true => Ok(Box::new(io::stdin())),
        false => File::open(path).map(|file| Box::new(file) as _),
    };
    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(size as u64 <= MAX_BYTES, "{} is over the limit of {} MiB", path.display(), MAX_BYTES >> 20);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The name and text of every file under `paths`, all of which must be readable.
pub(crate) fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<(String, String)>> {
    let named = |path: PathBuf| Ok((path.display().to_string(), read(&path)?));
    find(paths).into_iter().map(|path| named(path?)).collect()
}

/// The documents in a text, with those of a `kind: List` or a bare list in its place.
pub(crate) fn documents(name: &str, text: &str) -> anyhow::Result<Vec<Located>> {
    let mut documents = Vec::new();
    let read = Reader::default().read(text.trim_start_matches('\u{feff}'), &mut documents);
    read.map_err(|broken| anyhow!("{name}:{}: {}", broken.line, broken.problem))?;
    Ok(documents.into_iter().flat_map(unlisted).collect())
}

pub(crate) fn unlisted(document: Located) -> Vec<Located> {
    let value = &document.value;
    let is_list = value.text_at(&["kind"]).to_lowercase().ends_with("list")
        && value.at(&["metadata", "name"]).is_null();
    match value {
        stanchion_cel::Value::List(_) => document.items().flat_map(unlisted).collect(),
        _ if is_list || value.get("kind").is_some() && !value.at(&["items"]).items().is_empty() => {
            let items = document.get("items").map(unlisted).unwrap_or_default();
            items.into_iter().map(|item| typed_by(value, item)).collect()
        }
        _ => vec![document],
    }
}

/// The API server gives the items of a `PodList` no apiVersion or kind of their own.
fn typed_by(list: &stanchion_cel::Value, item: Located) -> Located {
    let kind = list.text_at(&["kind"]);
    let kind =
        ["List", "list", "LIST"].into_iter().find_map(|end| kind.strip_suffix(end)).unwrap_or_default();
    if kind.is_empty() || item.value.get("kind").is_some() || item.value.get("apiVersion").is_some() {
        return item;
    }
    item.with(&[("apiVersion", list.text_at(&["apiVersion"])), ("kind", kind)])
}
