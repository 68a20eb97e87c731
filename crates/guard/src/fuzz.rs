//! Fuzz targets; see docs/fuzzing.md. Each says whether its input got past the parser.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::answer::answer;
use crate::freeze::{FreezePolicy, Rules};
use crate::object::Object;
use crate::review::Review;
use crate::{InstallRules, install, skim};

/// Reads one field, and skips all others.
#[derive(Debug, PartialEq, Deserialize)]
struct Partly {
    read: Option<Value>,
}

/// Our reader must agree with serde_json, except that it checks less of what it skips.
pub fn json(bytes: &[u8]) -> bool {
    let Ok(text) = std::str::from_utf8(bytes) else { return false };
    let (ours, theirs) = (skim::from_str::<Value>(text), serde_json::from_str::<Value>(text));
    // serde_json stops one level short of us.
    if !theirs.as_ref().is_err_and(|error| error.to_string().starts_with("recursion limit")) {
        assert_eq!(ours.ok(), theirs.ok());
    }
    let (skipped, partly) = (skim::from_str::<IgnoredAny>(text), skim::from_str::<Partly>(text));
    if let Ok(expected) = serde_json::from_str::<Partly>(text) {
        assert_eq!(partly.ok(), Some(expected));
    }
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    assert!(skipped.is_ok() || !is_json);
    is_json
}

/// A review, decoded as each guard does, and judged by the one that needs no cluster.
pub fn review(bytes: &[u8]) -> bool {
    let Ok(text) = std::str::from_utf8(bytes) else { return false };
    let deletion = Review::<Object>::decode(text);
    if serde_json::from_str::<Review<Object>>(text).is_ok() && text.trim_start().starts_with('{') {
        assert!(deletion.is_ok());
    }
    drop((Review::<Value>::decode(text), Review::<FreezePolicy>::decode(text)));
    let Ok(review) = Review::decode(text) else { return false };
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    for (rules, echo) in [(InstallRules::Reference, None), (InstallRules::Current, is_json.then_some(text))] {
        let written = answer(&review, &install::judge(rules, &review.request, text), echo);
        serde_json::from_str::<IgnoredAny>(&written).expect("an answer in JSON");
    }
    true
}

/// A FreezePolicy, and two objects. No change, no breach.
pub fn freeze(bytes: &[u8]) -> bool {
    let Ok((policy, old, new)) = serde_json::from_slice::<(FreezePolicy, Value, Value)>(bytes) else {
        return false;
    };
    let Ok(rules) = Rules::compile(policy.spec) else { return false };
    assert!(rules.breaches(&old, &old).is_empty());
    assert!(rules.breaches(&old, &new).is_empty() || rules.could_refuse(&old, &new));
    true
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("json", json);
    stanchion_testkit::replay("review", review);
    stanchion_testkit::replay("freeze", freeze);
}
