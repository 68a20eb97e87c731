use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn any_json() -> impl Strategy<Value = Value> {
    let text = || r#"[a"\\{}\[\],:é\n😀]{0,40}"#;
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i16>().prop_map(|it| Value::from(f64::from(it) / 4.0)),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 60, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn only_what_is_read_has_a_limit_of_depth() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert!(from_str::<Value>(&nested(128)).is_ok() && from_str::<IgnoredAny>(&nested(100_000)).is_ok());
    assert!(from_str::<Value>(&nested(129)).unwrap_err().to_string().contains("limit of 128 levels"));
}

#[test]
fn a_skipped_number_may_be_of_any_size() {
    assert_eq!(from_str::<(IgnoredAny, u8)>("[1e999, 7]").unwrap().1, 7);
    assert!(from_str::<IgnoredAny>("1e").is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn what_follows_a_skipped_value_is_read_right(skipped in any_json(), read in any_json()) {
        let both = json!([skipped, read]);
        for text in [format!("{both}"), format!("{both:#}\r\n")] {
            prop_assert_eq!(&from_str::<(IgnoredAny, Value)>(&text).unwrap().1, &read);
        }
    }

    #[test]
    fn escapes_and_brackets_count_wherever_a_block_ends(inner in r#"["\\{}\]]{0,6}"#) {
        for padding in 0..140 {
            let text = json!([["a".repeat(padding) + &inner, {}, [[]]], 7]).to_string();
            prop_assert_eq!(from_str::<(IgnoredAny, u8)>(&text).unwrap().1, 7);
        }
    }

    #[test]
    fn damaged_text_is_read_as_serde_json_reads_it(
        value in any_json(), at in any::<prop::sample::Index>(), damage in r#"["\\{}\[\],:n0 \x01é]{0,2}"#,
    ) {
        let text = value.to_string();
        let at = text.floor_char_boundary(at.index(text.len()));
        for text in [[&text[..at], &damage].concat(), [&text[..at], &damage, &text[at..]].concat()] {
            let expected = serde_json::from_str::<Value>(&text).ok();
            prop_assert!(from_str::<IgnoredAny>(&text).is_ok() || expected.is_none());
            prop_assert_eq!(from_str::<Value>(&text).ok(), expected);
        }
    }
}
