//! What an error of the API server means, and how it is worded.

use crate::credential_errors::safe_wording;

/// The HTTP status with which the API server refused a request, if that is what went wrong.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    if let Some(kube::Error::Api(status)) = error.downcast_ref() { Some(status.code) } else { None }
}

/// Whether the API server refused a request with this HTTP status.
pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Whether a write lost a race, so that reading again and redoing it should work.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    status_code(error) == Some(409)
}

/// Whether the same request may succeed later, as when the API server is restarting or overloaded.
pub fn is_transient(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        // A 500 from a webhook may last, but one from etcd, as when its leader changes, does not.
        Some(kube::Error::Api(status)) if status.code == 500 => {
            ["etcdserver:", "rpc error:"].iter().any(|mark| status.message.contains(mark))
        }
        Some(kube::Error::Api(status)) => matches!(status.code, 401 | 409 | 410 | 429 | 502..=504),
        Some(kube::Error::HyperError(_) | kube::Error::Service(_)) => true,
        _ => false,
    }
}

/// An error and its causes on one line, without credentials. A refusal by the API server is given in the
/// server's own words, without the client's dump of the whole status.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            // Only the details of a refused eviction name the budget that refused it.
            let details = status.details.iter().flat_map(|details| &details.causes);
            let budgets = details.filter(|detail| detail.reason == "DisruptionBudget");
            parts.extend(budgets.map(|budget| budget.message.clone()));
            break;
        }
        if let Some(safe) = safe_wording(cause) {
            parts.push(safe);
            break;
        }
        parts.push(cause.to_string());
    }
    stanchion_model::redact::message(&parts.join(": "))
}

/// As [`describe`], but cut to a length that fits in a status or an event.
pub fn describe_briefly(error: &anyhow::Error) -> String {
    stanchion_model::clip(describe(error), 2000)
}

/// The HTTP status of a failed request, if there was an answer, and its root cause alone.
pub fn code_and_cause(error: kube::Error) -> (Option<u16>, String) {
    match error {
        kube::Error::Api(status) => (Some(status.code), format!("{} ({})", status.message, status.code)),
        other => (None, anyhow::Error::from(other).root_cause().to_string()),
    }
}

/// Words a failed request for the user of a command: the API server's message, or advice if it gave none.
pub fn in_words(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => {
            anyhow::Error::from(other).context("cannot reach the cluster; see that `kubectl version` works")
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_etcds_own_server_errors_are_transient() {
        let passes = |message: &str| {
            let status = serde_json::from_value(json!({"code": 500, "message": message})).unwrap();
            is_transient(&kube::Error::Api(status).into())
        };
        assert!(passes("etcdserver: leader changed") && !passes("failed calling webhook"));
    }
}
