//! An entry of `storage.files`. Unknown fields are refused, because a misspelt `mode` could expose a secret.

use std::io::Read;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

use super::{MAX_BYTES, is_blank, mode};
use crate::{File, Invalid, Owner};

const MAX_PATH: usize = 1024;
const MAX_NAME: usize = 255;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileEntry {
    path: String,
    #[serde(skip_serializing)]
    filesystem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<OwnerEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<OwnerEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contents: Option<Contents>,
    /// A flag in version 2, and a list of contents in version 3.
    #[serde(skip_serializing_if = "is_blank")]
    append: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OwnerEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Contents {
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compression: Option<String>,
    #[serde(skip_serializing_if = "is_blank")]
    verification: Value,
    #[serde(skip_serializing_if = "is_blank")]
    http_headers: Value,
}

impl FileEntry {
    /// Validates the entry, converts it to version 3 and returns its path.
    pub fn normalize(&mut self) -> Result<String, Invalid> {
        self.path = normalize_path(&self.path)?;
        if let Some(other) = self.filesystem.as_ref().filter(|name| *name != "root") {
            return Err(Invalid(format!("the filesystem is {other}; only root can be written")));
        }
        self.mode.map_or(Ok(()), mode::check)?;
        for owner in [&mut self.user, &mut self.group] {
            if let Some(OwnerEntry { id, name }) = owner {
                name.take_if(|name| name.is_empty());
                match (id, name) {
                    (Some(_), Some(_)) => return Err(invalid("an owner has both an id and a name")),
                    (Some(u32::MAX), _) => return Err(Invalid(format!("{} is not an owner's id", u32::MAX))),
                    (None, None) => *owner = None,
                    _ => {}
                }
            }
        }
        self.contents.take_if(|contents| contents.source.is_none());
        if let Value::Bool(appends) = self.append {
            let appended = self.contents.take_if(|_| appends);
            self.append = appended.map_or(Value::Null, |contents| serde_json::json!([contents]));
        }
        Ok(self.path.clone())
    }

    pub fn merge(&mut self, later: Self) {
        self.path = later.path;
        self.mode = later.mode.or(self.mode);
        self.overwrite = later.overwrite.or(self.overwrite);
        self.user = later.user.or(self.user.take());
        self.group = later.group.or(self.group.take());
        self.contents = later.contents.or(self.contents.take());
        if !is_blank(&later.append) {
            self.append = later.append;
        }
    }

    /// If the entry asks for more than inline contents, describes that as an entry of [`crate::Config::other`].
    pub fn unsupported_part(&self) -> Option<(String, String)> {
        let path = &self.path;
        match &self.contents {
            _ if !is_blank(&self.append) => Some((format!("append to {path}"), self.append.to_string())),
            // The Machine Config Operator would empty the file, which is seldom what was meant.
            None => Some((
                format!("{path} without contents (an empty file has the source `data:,`)"),
                "null".into(),
            )),
            Some(contents) if contents.is_remote() => {
                Some((format!("a remote source for {path}"), serde_json::json!(contents).to_string()))
            }
            Some(_) => None,
        }
    }

    pub fn decode(&self, max_bytes: usize) -> Result<File, Invalid> {
        let inline = self.contents.as_ref().filter(|contents| !contents.is_remote());
        Ok(File {
            contents: inline.map(|contents| contents.decode(max_bytes)).transpose()?.unwrap_or_default(),
            mode: self.mode.unwrap_or(0o644),
            user: owner_or_root(self.user.as_ref()),
            group: owner_or_root(self.group.as_ref()),
            overwrite: self.overwrite.unwrap_or(true),
        })
    }
}

fn owner_or_root(entry: Option<&OwnerEntry>) -> Owner {
    match entry {
        Some(OwnerEntry { id: Some(id), .. }) => Owner::Id(*id),
        Some(OwnerEntry { name: Some(name), .. }) if name != "root" => Owner::Name(name.clone()),
        _ => Owner::ROOT,
    }
}

impl Contents {
    fn is_remote(&self) -> bool {
        let url = self.source.as_deref().and_then(|source| source.split_once(':'));
        url.is_some_and(|(scheme, _)| ["http", "https", "tftp", "s3", "gs", "arn"].contains(&scheme))
    }

    /// Returns the inline contents, decompressed and checked against their hash.
    fn decode(&self, max_bytes: usize) -> Result<Vec<u8>, Invalid> {
        let mut bytes = read_data_url(self.source.as_deref().unwrap_or_default())?;
        match self.compression.as_deref().unwrap_or_default() {
            "" => {}
            "gzip" => {
                let packed = std::mem::take(&mut bytes);
                let mut unpacked = flate2::read::MultiGzDecoder::new(&packed[..]).take(max_bytes as u64 + 1);
                unpacked.read_to_end(&mut bytes).map_err(|why| Invalid(format!("it is not gzip: {why}")))?;
            }
            other => return Err(Invalid(format!("the compression is {other}, not gzip"))),
        }
        if bytes.len() > max_bytes {
            let limit = MAX_BYTES >> 20;
            return Err(Invalid(format!("the config's files are larger than {limit} MiB together")));
        }
        if !is_blank(&self.verification) {
            let stated = self.verification["hash"].as_str();
            let stated = stated.ok_or_else(|| invalid("`verification` has no `hash`"))?;
            let found = match stated.split_once('-') {
                Some(("sha256", _)) => format!("sha256-{}", hex::encode(Sha256::digest(&bytes))),
                _ => format!("sha512-{}", hex::encode(Sha512::digest(&bytes))),
            };
            if !found.eq_ignore_ascii_case(stated) {
                return Err(invalid("the contents do not have the hash in `verification`"));
            }
        }
        Ok(bytes)
    }
}

fn read_data_url(source: &str) -> Result<Vec<u8>, Invalid> {
    if source.is_empty() {
        return Ok(Vec::new());
    }
    let url = data_url::DataUrl::process(source)
        .map_err(|_| invalid("the source is not a URL of the form `data:,TEXT` or `data:;base64,DATA`"))?;
    let (bytes, fragment) = url.decode_to_vec().map_err(|_| invalid("the source is not valid base64"))?;
    // A URL parser silently drops a fragment, tabs and line breaks, so the node would get a mangled file.
    let plain =
        source.split_once(',').is_some_and(|(head, _)| !head.to_ascii_lowercase().ends_with("base64"));
    if fragment.is_some() || (plain && source.trim_end().contains(['\n', '\r', '\t'])) {
        return Err(invalid("the source holds a #, a tab or a line break; write them as %23, %09 and %0A"));
    }
    Ok(bytes)
}

fn normalize_path(path: &str) -> Result<String, Invalid> {
    let names: Vec<_> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
    if path.len() > MAX_PATH || names.iter().any(|name| name.len() > MAX_NAME) {
        return Err(Invalid(format!("a path may have {MAX_PATH} bytes, and each name in it {MAX_NAME}")));
    }
    if !path.starts_with('/') || path.ends_with('/') || names.is_empty() {
        return Err(Invalid(format!("{path:?} is not the absolute path of a file")));
    }
    if names.contains(&"..") || path.contains(char::is_control) {
        return Err(Invalid(format!("{path:?} holds `..` or a control character")));
    }
    Ok(format!("/{}", names.join("/")))
}

fn invalid(message: &str) -> Invalid {
    Invalid(message.into())
}
