//! URLs, which keep their text. The library's normalise it, and lose a default port and the scheme of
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

impl Url {
    pub fn within(value: &Value) -> Option<&Self> {
        let Value::Foreign(value) = value else { return None };
        if let Theirs::Opaque(opaque) = &**value { opaque.downcast_ref() } else { None }
    }

    pub fn call(&self, method: &str, budget: &mut Budget) -> Outcome {
        budget.read(self.0.len())?;
        let (scheme, rest) = self.0.split_once(':').filter(|_| !self.0.starts_with('/')).unwrap_or_default();
        let authority = rest.strip_prefix("//").and_then(|rest| rest.split(['/', '?', '#']).next());
        let host = authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
        let (name, port) =
            host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((host, ""));
        Ok(match method {
            "getScheme" => scheme.to_ascii_lowercase().as_str().into(),
            "getHost" => host.into(),
            "getHostname" => name.trim_matches(['[', ']']).into(),
            "getPort" => port.into(),
            "getEscapedPath" if authority.is_some_and(|it| !rest[2 + it.len()..].starts_with('/')) => {
                "".into()
            }
            _ => {
                let theirs = library::call("url", false, &[Value::Text(self.0.clone())], budget)?;
                library::call(method, true, &[theirs], budget)?
            }
        })
    }
}
