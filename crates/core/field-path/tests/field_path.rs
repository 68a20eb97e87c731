//! Checks each spelling, the position of errors, and that printed paths parse.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stanchion_field_path::Step::*;
use stanchion_field_path::{ParseError, Part, Step, parse, print};

fn steps(path: &str) -> Result<Vec<Step>, ParseError<'_>> {
    parse(path).map(|segment| Ok(segment?.step)).collect()
}

fn strict_keys(path: &str) -> Result<Vec<String>, ParseError<'_>> {
    parse(path).map(|segment| segment?.strict_key()).collect()
}

#[test]
fn reads_every_spelling() {
    let key = |name: &str| Key(name.into());
    for path in [r"{.a[*].b\.c/d}", r#"a.*["b.c/d"]"#, " $['a'][*]['b.c/d']\r\n"] {
        assert_eq!(steps(path), Ok(vec![key("a"), Wildcard, key("b.c/d")]), "{path}");
    }
    assert_eq!(
        steps(r#".[0][1, 2][:]["a", 'b']['it's']."#),
        Ok(vec![
            Current,
            Index(0),
            Indices(vec![1, 2]),
            AllIndices,
            Keys(vec!["a".into(), "b".into()]),
            key("it's"),
            Current
        ])
    );
    assert!(parse("a[0]b.c").map(|segment| segment.unwrap().lacks_dot).eq([false, false, true, false]));
}

#[test]
fn errors_say_where_they_are() {
    assert_eq!(steps("a['b"), Err(ParseError::UnclosedQuote("['b")));
    for (path, rest) in
        [("a..b", "..b"), ("a[x].b", "[x].b"), ("a.b/c.d", "/c.d"), ("a. b", ". b"), ("a[0]", "[0]")]
    {
        assert_eq!(strict_keys(path), Err(ParseError::Unexpected(rest)), "{path}");
    }
}

#[test]
fn prints_keys_and_indices() {
    assert_eq!(print([Part::Key("a"), Part::Index(1), Part::Key("b"), Part::Key("c.d")]), r#"a[1].b["c.d"]"#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printed_keys_parse_back(keys in prop::collection::vec("[a-cé./ *$,'{}\\[\\]-]{1,4}", 0..5)) {
        let path = print(keys.iter().map(|key| Part::Key(key)));
        prop_assert_eq!(strict_keys(&path), Ok(keys));
    }

    #[test]
    fn segments_cover_any_text_that_parses(path in r#"[\[\]'".,:*é0a\\/]{0,12}"#) {
        if let Ok(segments) = parse(&path).collect::<Result<Vec<_>, _>>() {
            segments.iter().for_each(|segment| drop(segment.strict_key()));
            prop_assert_eq!(&segments.iter().map(|segment| segment.written).collect::<String>(), &path);
        }
    }
}
