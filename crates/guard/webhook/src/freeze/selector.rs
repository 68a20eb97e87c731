use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

/// As strict as the API server. A selector that it would not take would make it refuse the whole
/// webhook configuration.
pub fn compile(selector: &LabelSelector) -> Result<Selector, String> {
    for (key, value) in selector.match_labels.iter().flatten() {
        check(key, std::slice::from_ref(value))?;
    }
    for requirement in selector.match_expressions.iter().flatten() {
        let values = requirement.values.as_deref().unwrap_or_default();
        check(&requirement.key, values)?;
        if !matches!(
            (requirement.operator.as_str(), values),
            ("In" | "NotIn", [_, ..]) | ("Exists" | "DoesNotExist", [])
        ) {
            return Err(
                "an operator must be In or NotIn with values, or Exists or DoesNotExist without".to_owned()
            );
        }
    }
    Selector::try_from(selector.clone()).map_err(|error| error.to_string())
}

fn check(key: &str, values: &[String]) -> Result<(), String> {
    let is_word = |word: &str, inner: &str| {
        let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
        word.starts_with(is_alphanumeric)
            && word.ends_with(is_alphanumeric)
            && word.chars().all(|letter| is_alphanumeric(letter) || inner.contains(letter))
    };
    let is_name = |name: &str| name.len() <= 63 && is_word(name, "-_.");
    let is_domain = |domain: &str| {
        domain.len() <= 253
            && domain == domain.to_lowercase()
            && domain.split('.').all(|label| is_word(label, "-"))
    };
    if !key.split_once('/').map_or_else(|| is_name(key), |(domain, name)| is_domain(domain) && is_name(name))
    {
        return Err(format!("{key:?} is not a label's key"));
    }
    let wrong = values.iter().find(|value| !value.is_empty() && !is_name(value));
    wrong.map_or(Ok(()), |wrong| Err(format!("{wrong:?} is not a label's value")))
}
