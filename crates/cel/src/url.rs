//! URLs, which keep their text. The library's normalise it, and lose a default port, a `..` and the scheme of
//! `http://localhost`.

use std::sync::Arc;

use kube_cel::cel::Value as Theirs;
use kube_cel::cel::objects::Opaque;

use crate::{Budget, Outcome, Value, library};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Url(Arc<str>);

impl Opaque for Url {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.URL"
    }
}

pub(crate) fn parse(text: &Arc<str>, budget: &mut Budget) -> Outcome {
    library::call("url", false, &[Value::Text(text.clone())], budget)?;
    Ok(Value::Foreign(Arc::new(Theirs::Opaque(Arc::new(Url(text.clone()))))))
}

/// What the library would mend, and Kubernetes refuses. Clients disagree on which host such a URL names.
pub(crate) fn is_malformed(text: &str) -> bool {
    text.starts_with(' ')
        || text.contains(|letter: char| letter.is_ascii_control())
        || split(text).1.is_some_and(|authority| authority.contains(['\\', ' ']))
}

/// The scheme, the authority and the path.
fn split(text: &str) -> (&str, Option<&str>, &str) {
    let text = text.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = text.split_once(':').filter(|_| !text.starts_with('/')) else {
        return ("", None, text);
    };
    let Some(rest) = rest.strip_prefix("//") else { return (scheme, None, rest) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (scheme, Some(authority), path)
}

fn escaped(path: &str) -> String {
    let spell = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:@[]".contains(&byte) => {
            char::from(byte).into()
        }
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(spell).collect()
}

impl Url {
    pub fn within(value: &Value) -> Option<&Self> {
        let Value::Foreign(value) = value else { return None };
        if let Theirs::Opaque(opaque) = &**value { opaque.downcast_ref() } else { None }
    }

    pub fn call(&self, method: &str, budget: &mut Budget) -> Outcome {
        budget.read(self.0.len())?;
        let (scheme, authority, path) = split(&self.0);
        let host = authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
        let (name, port) =
            host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((host, ""));
        Ok(match method {
            "getScheme" => scheme.to_ascii_lowercase().as_str().into(),
            "getHost" => host.into(),
            "getHostname" => name.trim_matches(['[', ']']).into(),
            "getPort" => port.into(),
            "getEscapedPath" if path.starts_with('/') => {
                budget.make(3 * path.len())?;
                escaped(path).as_str().into()
            }
            "getEscapedPath" => "".into(),
            _ => {
                let theirs = library::call("url", false, &[Value::Text(self.0.clone())], budget)?;
                library::call(method, true, &[theirs], budget)?
            }
        })
    }
}
