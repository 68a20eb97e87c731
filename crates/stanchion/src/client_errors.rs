//! The Kubernetes client's errors, in words that do not repeat a credential.

use std::error::Error;

use kube::client::AuthError;
use kube::config::{InferConfigError, KubeconfigError};
use tower::BoxError;

/// An error and its causes on one line, as `{:#}` would put them.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(safe) = reworded(cause) {
            parts.push(safe);
            break;
        }
        parts.push(cause.to_string());
    }
    parts.join(": ")
}

/// For the error of a request, which can come from renewing a login and can end up in a result.
pub fn of_request(error: BoxError) -> BoxError {
    reworded(&*error).map_or(error, BoxError::from)
}

/// Other words for an error that quotes a kubeconfig or a credential plugin's output. The client's
/// errors repeat their causes, so the errors that wrap such a one need other words too.
fn reworded(error: &(dyn Error + 'static)) -> Option<String> {
    if error.is::<kube::Error>() || error.is::<InferConfigError>() {
        return reworded(error.source()?);
    }
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(KubeconfigError::Parse(cause)), _) => {
            let place = cause.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            Some(format!("the kubeconfig is not valid{}", place.unwrap_or_default()))
        }
        // The name of the file that is missing may be the key itself, pasted into the wrong field.
        (Some(KubeconfigError::LoadClientKey(_)), _) => {
            Some("cannot load the kubeconfig's client-key or client-key-data".into())
        }
        (_, Some(AuthError::ReadTokenFile(cause, _))) => Some(format!("cannot read the token file: {cause}")),
        (_, Some(AuthError::AuthExecRun { cmd, out })) => {
            let program = cmd.split_whitespace().next().unwrap_or_default();
            Some(format!("the credential plugin {program} failed ({}); run it to see why", out.status))
        }
        (_, Some(AuthError::AuthExecParse(_) | AuthError::ParseTokenKey(_))) => {
            Some("the kubeconfig's credential plugin did not print a valid credential".into())
        }
        (_, Some(AuthError::AuthExec(_))) => {
            Some("the kubeconfig's auth-provider gave no token; use an exec plugin in its place".into())
        }
        _ => None,
    }
}
