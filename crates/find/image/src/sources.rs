//! Decides where to look for an image: in its mirrors, or in its own registry.

use std::str::FromStr;

use anyhow::Context;
use oci_spec::distribution::Reference;

/// `SOURCE=MIRROR`: each side is a registry, or a registry and the start of a repository.
#[derive(Clone, Debug)]
pub struct Mirror {
    source: String,
    mirror: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidMirror {
    #[error("write SOURCE=MIRROR without a scheme, as in ghcr.io=mirror.example:5000/ghcr")]
    Syntax,
    #[error("a mirror takes no login; put that in a pull secret")]
    Login,
}

impl FromStr for Mirror {
    type Err = InvalidMirror;

    fn from_str(text: &str) -> Result<Self, InvalidMirror> {
        let tidy = |side: &str| side.trim().trim_end_matches('/').to_owned();
        match text.split_once('=').map(|(source, mirror)| (tidy(source), tidy(mirror))) {
            _ if text.contains('@') => Err(InvalidMirror::Login),
            Some((source, mirror)) if !source.is_empty() && !mirror.is_empty() && !text.contains("://") => {
                Ok(Self { source, mirror })
            }
            _ => Err(InvalidMirror::Syntax),
        }
    }
}

/// Returns what follows `prefix` in `path`, if the prefix consists of whole path segments.
pub(crate) fn below<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Returns the references to try for an image, in order. A mirrored source is never contacted, unless it is
/// its own mirror.
pub(crate) fn candidates(image: &str, mirrors: &[Mirror]) -> anyhow::Result<Vec<Reference>> {
    let original: Reference = image.trim().parse().context("it is not a valid image reference")?;
    let name = format!("{}/{}", original.registry(), original.repository());
    let version = match original.digest() {
        Some(digest) => format!("@{digest}"),
        None => format!(":{}", original.tag().unwrap_or("latest")),
    };
    let mut found = Vec::new();
    for Mirror { source, mirror } in mirrors {
        if let Some(rest) = below(&name, source) {
            let mirrored = format!("{mirror}{rest}{version}");
            found.push(mirrored.parse().with_context(|| format!("its mirror {mirrored} is not valid"))?);
        }
    }
    Ok(if found.is_empty() { vec![original] } else { found })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_replace_whole_path_segments_and_keep_the_version() {
        let mirrors =
            ["r.example/team=m.example:5000/copy/", "r.example=n.example"].map(|m| m.parse().unwrap());
        let tried = |image: &str| -> Vec<_> {
            candidates(image, &mirrors).unwrap().iter().map(Reference::whole).collect()
        };
        assert_eq!(tried("r.example/team/a:1"), ["m.example:5000/copy/a:1", "n.example/team/a:1"]);
        assert_eq!(tried("r.example.org/a:1"), ["r.example.org/a:1"]);
        let digest = format!("sha256:{}", "0".repeat(64));
        assert_eq!(tried(&format!("r.example/teams:1@{digest}")), [format!("n.example/teams@{digest}")]);
    }
}
