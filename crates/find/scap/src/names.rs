//! Finds the id that a user meant, from a short or loosely typed form.

use itertools::Itertools;
use stanchion_model::short_id;
use stanchion_xml::{Element, Error};

const SUGGESTIONS: usize = 5;

/// Why a typed name selects no single id. `kind` is what was looked for, such as `profile`.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error("\"{typed}\" could be the {kind} {matches}")]
    Ambiguous { kind: &'static str, typed: String, matches: String },
    #[error("there is no {kind} \"{typed}\"; the nearest are: {nearest}")]
    NotFound { kind: &'static str, typed: String, nearest: String },
    #[error("there is no {kind} \"{typed}\", nor any other")]
    NoCandidates { kind: &'static str, typed: String },
}

/// Normalises an id so that letter case, and dashes for underscores, make no difference.
fn normalize(id: &str) -> String {
    id.trim().to_lowercase().replace('-', "_")
}

/// Returns the index of the id that `typed` means. It may be the full id, the short id, either of those in
/// another case or with dashes, or the end of a profile's id. The first of several equal ids wins.
pub(crate) fn find(kind: &'static str, typed: &str, ids: &[&str]) -> Result<usize, LookupError> {
    let wanted = normalize(typed);
    let matchers: [&dyn Fn(&str) -> bool; 4] = [
        &|id| id == typed,
        &|id| short_id(id) == typed,
        &|id| normalize(id) == wanted || normalize(short_id(id)) == wanted,
        &|id| kind == "profile" && !typed.is_empty() && id.ends_with(typed),
    ];
    for is_match in matchers {
        let found: Vec<_> = (0..ids.len()).filter(|&index| is_match(ids[index])).collect();
        match found.first() {
            Some(&first) if found.iter().all(|&other| ids[other] == ids[first]) => return Ok(first),
            Some(_) => {
                let matches = found.iter().map(|&index| ids[index]).join(" or ");
                return Err(LookupError::Ambiguous { kind, typed: typed.into(), matches });
            }
            None => {}
        }
    }
    let typed_short: String = normalize(short_id(typed)).chars().take(200).collect();
    let similarity =
        |id: &str| strsim::jaro_winkler(&typed_short, id) + f64::from(u8::from(id.contains(&typed_short)));
    let mut nearest: Vec<_> =
        ids.iter().map(|id| (similarity(&normalize(short_id(id))), short_id(id))).collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest = nearest.iter().take(SUGGESTIONS).map(|(_, id)| id).join(", ");
    Err(match ids {
        [] => LookupError::NoCandidates { kind, typed: typed.into() },
        _ => LookupError::NotFound { kind, typed: typed.into(), nearest },
    })
}

/// Returns the candidate with the given id, or the first if no id is given. Errors point at `owner`.
pub(crate) fn choose<'d>(
    owner: Element,
    kind: &'static str,
    candidates: impl Iterator<Item = Element<'d>>,
    id: Option<&str>,
) -> Result<Element<'d>, Error> {
    let candidates: Vec<_> = candidates.collect();
    let ids = candidates.iter().map(|element| element.attribute("id").unwrap_or_default()).collect_vec();
    let index =
        id.map_or(Ok(0), |id| find(kind, id, &ids)).map_err(|error| owner.error(error.to_string()))?;
    candidates.get(index).copied().ok_or_else(|| owner.error(format!("there is no {kind} here")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [&str; 4] = [
        "xccdf_a_profile_moderate",
        "xccdf_a_profile_moderate-rev-4",
        "xccdf_a_profile_cis",
        "xccdf_b_profile_cis",
    ];

    #[test]
    fn finds_ids_as_they_are_typed() {
        assert_eq!(find("profile", "moderate", &IDS), Ok(0));
        assert_eq!(find("profile", "Moderate_Rev_4", &IDS), Ok(1));
        assert_eq!(find("profile", "b_profile_cis", &IDS), Ok(3));
        assert_eq!(short_id("xccdf_a_rule_the_value_of_x"), "the_value_of_x");
    }

    #[test]
    fn says_what_else_there_is() {
        assert!(
            find("profile", "cis", &IDS)
                .unwrap_err()
                .to_string()
                .contains("xccdf_a_profile_cis or xccdf_b_profile_cis")
        );
        assert!(
            find("profile", "modrate", &IDS)
                .unwrap_err()
                .to_string()
                .contains("the nearest are: moderate, moderate-rev-4")
        );
    }
}
