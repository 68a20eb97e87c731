//! What an error of the API server means.

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Whether a write lost a race, so that reading again and redoing it should work.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| has_code(error, 409))
}

/// An API server that is restarting or overloaded says nothing about the object at hand.
pub fn is_transient(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        // A webhook's 500 may last; etcd's, as when its leader changes, does not.
        Some(kube::Error::Api(status)) if status.code == 500 => {
            ["etcdserver:", "rpc error:"].iter().any(|mark| status.message.contains(mark))
        }
        Some(kube::Error::Api(status)) => matches!(status.code, 401 | 409 | 410 | 429 | 502..=504),
        Some(kube::Error::HyperError(_) | kube::Error::Service(_)) => true,
        _ => false,
    }
}

/// The API server's own words, without the client's dump of the whole status.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            let causes = status.details.iter().flat_map(|details| &details.causes);
            parts.extend(causes.filter(|it| it.reason == "DisruptionBudget").map(|it| it.message.clone()));
            break;
        }
        parts.push(cause.to_string());
    }
    stanchion_model::clip(stanchion_model::redact::message(&parts.join(": ")), 2000)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_etcds_own_server_errors_pass() {
        let passes = |message: &str| {
            let status = serde_json::from_value(json!({"code": 500, "message": message})).unwrap();
            is_transient(&kube::Error::Api(status).into())
        };
        assert!(passes("etcdserver: leader changed") && !passes("failed calling webhook"));
    }
}
