//! Tells a typo from a different name.

/// Returns the name in lower case, without hyphens and underscores.
pub(crate) fn fold_name(name: &str) -> String {
    name.chars().filter(|letter| !matches!(letter, '-' | '_')).flat_map(char::to_lowercase).collect()
}

/// Returns the number of edits between two names, if it is so small that `typed` was likely meant as `known`.
pub(crate) fn typo_distance(typed: &str, known: &str) -> Option<usize> {
    if typed.len() > 2 * known.len() || typed.len() + 2 < known.len() {
        return None;
    }
    let (typed, known) = (fold_name(typed), fold_name(known));
    let allowed = match known.len() {
        0..3 => 0,
        3..10 => 1,
        _ => 2,
    };
    if typed.len().abs_diff(known.len()) > allowed {
        return None;
    }
    Some(strsim::osa_distance(&typed, &known)).filter(|edits| *edits <= allowed)
}

/// Whether `typed` is `known`, or differs from it only by case, separators or a typo.
pub fn resembles(typed: &str, known: &str) -> bool {
    typo_distance(typed, known).is_some()
}

/// Whether `typed` is the API group `known`, its first labels, or one edit away from it. Real groups
/// can be two edits apart, as `networking.k8s.io` and `networking.x-k8s.io` are.
pub fn resembles_group(typed: &str, known: &str) -> bool {
    let is_shortened = !typed.contains('.') && known.split('.').next() == Some(typed);
    is_shortened || typed.len().abs_diff(known.len()) <= 1 && strsim::osa_distance(typed, known) <= 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_told_from_other_names() {
        for typed in ["NetworkPolicies", "network-policies", "networkpolices", "netwrokpolicies"] {
            assert!(resembles(typed, "networkpolicies"), "{typed}");
        }
        assert!(
            !resembles("tlsroutes", "tcproutes") && !resembles("adminnetworkpolicies", "networkpolicies")
        );
        assert!(
            resembles_group("networking.k8s.oi", "networking.k8s.io") && resembles_group("keda", "keda.sh")
        );
        assert!(!resembles_group("networking.x-k8s.io", "networking.k8s.io"));
    }
}
