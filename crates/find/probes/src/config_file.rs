//! A configuration file, line by line, for comparing with what a fix would write.

use crate::Probes;
use crate::error::{ProbeError, Result};
use crate::secrets::Access;

const MAX_BYTES: i64 = 256 << 10;

pub struct ConfigFile {
    pub mode: u32,
    /// Whether any user may read it, and enter the folders above it.
    pub is_public: bool,
    pub lines: Vec<ConfigLine>,
}

pub struct ConfigLine {
    pub text: String,
    /// The text without the secrets that can be recognised.
    pub screened: String,
}

impl Probes<'_> {
    /// Reads a file's mode and lines, or returns `None` if there is no regular file there.
    pub fn config_file(&self, path: &str) -> Result<Option<ConfigFile>> {
        let root = &self.reader.system.root;
        let Some(found) = root.find(path, true)? else { return Ok(None) };
        if found.status.is_regular() && found.status.size > MAX_BYTES {
            let limit = MAX_BYTES >> 10;
            return Err(ProbeError::Limit(format!("{path} is too large to compare, at over {limit} KiB")));
        }
        // The name behind any links decides which secrets to look for.
        let Some(text) = self.reader.text(&found.real)? else { return Ok(None) };
        let is_public = Access::of_file(root, &found.real) == Access::Public;
        let (mut lines, mut start) = (Vec::new(), 0);
        for whole in text.body.split_inclusive('\n') {
            let line = whole.trim_end_matches(['\r', '\n']);
            let screened = text.value(start..start + line.len()).to_string();
            lines.push(ConfigLine { text: line.into(), screened });
            start += whole.len();
        }
        Ok(Some(ConfigFile { mode: found.status.mode & 0o7777, is_public, lines }))
    }
}
