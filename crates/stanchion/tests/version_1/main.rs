//! What the first release stored must still open whole. `../fixtures/README.md` describes the samples.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

#[allow(dead_code, unused_imports, reason = "the operator's tests use the rest")]
#[path = "../operator/support/mod.rs"]
mod cluster;
mod files;
mod in_a_cluster;

use std::path::{Path, PathBuf};

use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Later releases may add fields, but every value of `old` must be in its place in `new`.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_keeps(&new[name], value, &format!("{path}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{path} is now {new}");
            for (index, item) in items.iter().enumerate() {
                assert_keeps(&new[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}
