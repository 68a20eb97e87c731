//! Compares the reader with another one, and checks its limits and errors.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use stanchion_yaml::{ErrorKind, Limits, Node, Typed, from_str, kubernetes_documents};

fn other_reader(text: &str) -> Option<Vec<Value>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
    };
    serde_saphyr::from_multiple_with_options(text, options).ok()
}

#[test]
fn another_reader_gives_the_same_values() {
    let scalars = "~|null||yes|No|on|y|'yes'|0|-0|+1|-7|0644|-010|0o17|0x1F|0b11|1_000|1.5|.5|1.|1e3|-2.5e-3|1.2.3|0-3|\
        9223372036854775807|18446744073709551615|.inf|-.inf|.nan|inf|2030-01-01|1:30|500m|!!str 1|!!int '1'|\
        !!binary aGk=|!!binary '?'|{{.var}}|{{ .var }}|'{{.var}}'|[1, ~]|{1: a, on: b}|{b: 1, b: 2}|*missing|&a [*a]|[";
    let documents = [
        "\u{feff}a: 1\r\nb: |\r\n  x\r\n",
        "---\n# blank\n---\na: 1\n",
        "a: 1\n---\nb: 2\n",
        "a: 1\n---\n",
        "---\na: 1\n...\n",
        "a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}\nd: {'<<': *a}\ne: {<<: ~}",
        "a: {<<: 1}",
    ];
    let texts = scalars.split('|').map(|scalar| format!("a: {scalar}\n")).chain(documents.map(String::from));
    let mut differences = Vec::new();
    for text in texts {
        let ours = (kubernetes_documents::<Value>(&text).ok(), from_str::<Value>(&text, Limits::SMALL).ok());
        let theirs = (other_reader(&text), serde_saphyr::from_str::<Value>(&text).ok());
        if ours != theirs {
            differences.push(format!("{text:?}: {ours:?} is not {theirs:?}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn kubernetes_objects_keep_their_nulls_and_have_octal_modes() {
    let documents = kubernetes_documents::<Value>("mode: 0644\ngone:\n");
    assert_eq!(documents, Ok(vec![json!({"mode": 420, "gone": null})]));
    assert_eq!(from_str("# blank", Limits::SMALL), Ok(Value::Null));
}

#[test]
fn the_two_versions_type_scalars_differently() {
    let texts = ["yes", "0644", "1_0", "0x-1"];
    let [octal, ten] = [420, 10].map(|number| Some(Typed::Int(number)));
    assert_eq!(texts.map(Typed::yaml_1_1), [Some(Typed::Bool(true)), octal, ten, None]);
    assert_eq!(texts.map(Typed::yaml_1_2), [None, Some(Typed::Int(644)), None, None]);
}

#[test]
fn nodes_keep_the_order_of_keys() {
    let documents = Node::parse("z: 1\na: 2\nz: 3\n<<: {m: 4, a: 5}", Limits::SMALL).unwrap();
    assert!(documents[0].members().map(|(key, _)| key).eq(["z", "a", "z", "<<"]));
    assert_eq!(["z", "a", "m"].map(|key| documents[0].get(key)?.text()), ["3", "2", "4"].map(Some));
}

#[test]
fn each_limit_is_exact() {
    let limits = Limits { depth: 2, values: 9, aliased: 2, bytes_per_value: 4 };
    let error = |text| Node::parse(text, limits).err().map(|error| error.kind);
    for text in ["[[1]]", "[&a x, *a, *a]", "[&a 1234567, *a]", "[1,2,3,4,5,6,7,8]"] {
        assert_eq!(error(text), None, "{text}");
    }
    for text in ["[[[]]]", "[&a [], [*a]]", "[&a x, *a, *a, *a]", "[&a 12345678, *a]"] {
        assert_eq!(error(text), Some(ErrorKind::TooComplex { depth: 2, aliased: 2 }), "{text}");
    }
    assert_eq!(error("[1,2,3,4,5,6,7,8,9]"), Some(ErrorKind::TooManyValues(9)));
}

#[test]
fn no_error_quotes_the_text() {
    for text in ["a: *hunter2", "a: 'hunter2", "hunter2: 1\nhunter2: 2", "[hunter2]: 1", "a: hunter2"] {
        let error = from_str::<std::collections::BTreeMap<String, u8>>(text, Limits::SMALL).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn written_yaml_reads_back(members in prop::collection::btree_map("[a-z\"é:]{0,4}", ("\\PC{0,8}", any::<i32>(), any::<Option<bool>>()), 0..6)) {
        let value = json!(members);
        let text = serde_saphyr::to_string(&value).unwrap();
        prop_assert_eq!(kubernetes_documents(&text), Ok(vec![value]));
    }
}
