//! A configuration file, line by line, for comparing with what a fix would write.

use std::path::Path;

use stanchion_oval::Problem;

use crate::Probes;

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
    /// `None` if there is no regular file there.
    pub fn config_file(&self, path: &str) -> Result<Option<ConfigFile>, Problem> {
        let root = &self.system.root;
        let Some(found) = root.find(Path::new(path), true)? else { return Ok(None) };
        if found.status.is_regular() && found.status.size > MAX_BYTES {
            return Err(format!("{path} is too large to compare, at over {} KiB", MAX_BYTES >> 10));
        }
        // The real name tells which secrets to look for.
        let Some(text) = self.text(&found.real)? else { return Ok(None) };
        let mut is_public = found.status.mode & 0o004 != 0;
        for folder in found.real.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            is_public &= root.find(folder, true)?.is_some_and(|folder| folder.status.mode & 0o001 != 0);
        }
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
