//! Fuzz targets; see docs/reference/fuzzing.md. Each says whether its input got past the parser.

use std::sync::LazyLock;

use crate::located::Reader;
use crate::{Exceptions, Manifests, RuleSet, Values, builtin, data_stream, example_objects, scan};

/// Scans the input as manifests with a few rules. A JSON list of strings must read as it does with
/// serde_json.
pub fn manifests(bytes: &[u8]) -> bool {
    static RULES: LazyLock<RuleSet> = LazyLock::new(|| builtin::rules().expect("the built-in benchmark"));
    let (text, mut manifests) = (String::from_utf8_lossy(bytes), Manifests::default());
    manifests.add_file("input".into(), &text, &mut Reader::default());
    let mut documents = Vec::new();
    if let Ok(expected) = serde_json::from_str::<Vec<String>>(&text)
        && Reader::default().read(&text, &mut documents).is_ok()
    {
        assert_eq!(documents[0].read::<Vec<String>>().ok(), Some(expected));
    }
    if manifests.count() > 0 {
        let rules: Vec<_> = RULES.rules.iter().filter(|rule| rule.node.is_none()).step_by(9).collect();
        scan(&rules, &Values::new(), &mut manifests, &Exceptions::default(), 5);
    }
    manifests.broken.is_empty()
}

/// Loads the input as rules, and runs them on their own examples.
pub fn rules(bytes: &[u8]) -> bool {
    let Ok(set) = RuleSet::from_texts([("input", &*String::from_utf8_lossy(bytes))]) else { return false };
    for rule in &set.rules {
        if rule.node.is_some() {
            if let Ok(stream) = data_stream(&[rule], &set.rules, &set.profiles, &set.version) {
                stanchion_xml::Document::from_bytes("stream", stream.into()).expect("a well-formed stream");
            }
            continue;
        }
        let examples = rule.examples.pass.iter().chain(&rule.examples.fail);
        let objects = examples.filter_map(|example| example_objects(rule, example).ok()).flatten();
        scan(
            &[rule],
            &Values::new(),
            &mut Manifests::of(objects).into_whole_cluster(),
            &Exceptions::default(),
            5,
        );
    }
    true
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("manifests", manifests);
    stanchion_testkit::replay("rules", rules);
}
