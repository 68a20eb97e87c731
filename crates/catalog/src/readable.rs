//! A fix as a person would want to read it.

use serde_json::Value;
use stanchion_findings::{FixInfo, FixPart};

pub fn readable(name: &str, object: &Value) -> FixInfo {
    let text = serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}"));
    FixInfo {
        name: name.into(),
        kind: object["kind"].as_str().unwrap_or_default().into(),
        parts: vec![FixPart { title: String::new(), text }],
        ..FixInfo::default()
    }
}
