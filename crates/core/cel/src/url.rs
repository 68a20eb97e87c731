//! CEL's URL type, which keeps its original text. The library's type normalises a URL, and so loses a
//! default port, a `..` and the scheme of `http://localhost`.

use std::sync::Arc;

use kube_cel::cel::Value as LibraryValue;
use kube_cel::cel::objects::Opaque;

use crate::{Budget, EvalResult, Value, library};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Url(Arc<str>);

impl Opaque for Url {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.URL"
    }
}

/// Implements `url()`: the library validates the text, which is then kept unchanged.
pub(crate) fn parse(text: &Arc<str>, budget: &mut Budget) -> EvalResult {
    library::call("url", false, &[Value::Text(text.clone())], budget)?;
    Ok(Value::Foreign(Arc::new(LibraryValue::Opaque(Arc::new(Url(text.clone()))))))
}

/// Whether Kubernetes rejects a URL that the library would repair. Clients disagree on which host such a URL
/// names.
pub(crate) fn is_malformed(text: &str) -> bool {
    text.starts_with(' ')
        || text.contains(|c: char| c.is_ascii_control())
        || split(text).1.is_some_and(|authority| authority.contains(['\\', ' ']))
}

/// Splits a URL into its scheme, authority and path.
fn split(text: &str) -> (&str, Option<&str>, &str) {
    let text = text.split(['?', '#']).next().unwrap_or_default();
    let Some((scheme, rest)) = text.split_once(':').filter(|_| !text.starts_with('/')) else {
        return ("", None, text);
    };
    let Some(rest) = rest.strip_prefix("//") else { return (scheme, None, rest) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (scheme, Some(authority), path)
}

/// Percent-encodes the bytes that may not appear in a URL's path.
fn escaped(path: &str) -> String {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:@[]".contains(&byte);
    let encode = |byte| if is_allowed(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    path.bytes().map(encode).collect()
}

impl Url {
    pub fn from_value(value: &Value) -> Option<&Self> {
        let Value::Foreign(value) = value else { return None };
        if let LibraryValue::Opaque(opaque) = &**value { opaque.downcast_ref() } else { None }
    }

    /// Calls a URL method such as `getHost`.
    pub fn call(&self, method: &str, budget: &mut Budget) -> EvalResult {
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
                budget.allocate(3 * path.len())?;
                escaped(path).as_str().into()
            }
            "getEscapedPath" => "".into(),
            _ => {
                let parsed = library::call("url", false, &[Value::Text(self.0.clone())], budget)?;
                library::call(method, true, &[parsed], budget)?
            }
        })
    }
}
