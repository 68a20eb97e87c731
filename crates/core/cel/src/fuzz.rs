//! Fuzz targets; see docs/reference/fuzzing.md. Each returns whether its input got past the parser.

use crate::{Budget, Program, Value};

/// Compiles the bytes as an expression and evaluates it on a small object.
pub fn cel(bytes: &[u8]) -> bool {
    let source = String::from_utf8_lossy(bytes);
    let Ok(program) = Program::compile(&source, &["object"]) else { return false };
    let object = r#"{"a": [1, 2.5, "é", null, {"b": true}], "s": "2Gi", "n": -3, "m": {"k": "v"}}"#;
    let mut variables: Vec<Value> = vec![serde_json::from_str(object).expect("JSON")];
    let outcome = program.evaluate(&mut variables, &mut Budget::new(200_000));
    assert_eq!(variables.len(), 1);
    if outcome.is_ok_and(|value| value.as_bool().is_some()) {
        assert_eq!(Program::condition(&source, &["object"]).err(), None);
    }
    true
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("cel", cel);
}
