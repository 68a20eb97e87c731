//! Ids as people type them.

use stanchion_findings::short_id;
use stanchion_xml::{Element, Error};

const SUGGESTIONS: usize = 5;

fn relaxed(id: &str) -> String {
    id.trim().to_lowercase().replace('-', "_")
}

/// The index of the id that `typed` means: in full, for short, in other case or with dashes, or as
/// the only id that ends so. Of equal ids the first wins. The error says what else there is.
pub(crate) fn find(kind: &str, typed: &str, ids: &[&str]) -> Result<usize, String> {
    let wanted = relaxed(typed);
    let readings: [&dyn Fn(&str) -> bool; 4] = [
        &|id| id == typed,
        &|id| short_id(id) == typed,
        &|id| relaxed(id) == wanted || relaxed(short_id(id)) == wanted,
        &|id| kind == "profile" && !typed.is_empty() && id.ends_with(typed),
    ];
    for means in readings {
        let found: Vec<_> = (0..ids.len()).filter(|&index| means(ids[index])).collect();
        match found.first() {
            Some(&first) if found.iter().all(|&other| ids[other] == ids[first]) => return Ok(first),
            Some(_) => {
                let all: Vec<_> = found.iter().map(|&index| ids[index]).collect();
                return Err(format!("\"{typed}\" could be the {kind} {}", all.join(" or ")));
            }
            None => {}
        }
    }
    let typed_short: String = relaxed(short_id(typed)).chars().take(200).collect();
    let nearness =
        |id: &str| strsim::jaro_winkler(&typed_short, id) + f64::from(u8::from(id.contains(&typed_short)));
    let mut nearest: Vec<_> = ids.iter().map(|id| (nearness(&relaxed(short_id(id))), short_id(id))).collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = nearest.iter().take(SUGGESTIONS).map(|(_, id)| *id).collect();
    Err(match nearest.is_empty() {
        true => format!("there is no {kind} \"{typed}\", nor any other"),
        false => format!("there is no {kind} \"{typed}\"; the nearest are: {}", nearest.join(", ")),
    })
}

/// The candidate with the id given, or else the first.
pub(crate) fn choose<'d>(
    owner: Element,
    kind: &str,
    candidates: impl Iterator<Item = Element<'d>>,
    id: Option<&str>,
) -> Result<Element<'d>, Error> {
    let candidates: Vec<_> = candidates.collect();
    let ids: Vec<_> =
        candidates.iter().map(|candidate| candidate.attribute("id").unwrap_or_default()).collect();
    let index = id.map_or(Ok(0), |id| find(kind, id, &ids)).map_err(|problem| owner.error(problem))?;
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
            find("profile", "cis", &IDS).unwrap_err().contains("xccdf_a_profile_cis or xccdf_b_profile_cis")
        );
        assert!(
            find("profile", "modrate", &IDS)
                .unwrap_err()
                .contains("the nearest are: moderate, moderate-rev-4")
        );
    }
}
