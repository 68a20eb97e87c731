//! The path language of `yamlfilecontent`: `.key`, `['key']`, `['a','b']`, `[0]`, `[1,2]`, `[:]`, `.*`.

use super::yaml_tree::Node;
use crate::error::{ProbeError, Result};

const MAX_STEPS: usize = 128;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Key(String),
    /// A map of these keys; of all, if there are none.
    Keys(Vec<String>),
    Index(usize),
    /// A list of these elements; of all, if there are none.
    Indices(Vec<usize>),
}

pub(super) fn parse(path: &str) -> Result<Vec<Step>> {
    let mut rest = path.trim().strip_prefix('$').unwrap_or(path.trim());
    let mut steps = Vec::new();
    while !rest.is_empty() && rest != "." {
        let parsed = match rest.strip_prefix('[') {
            Some(inside) => bracketed(inside),
            None if steps.is_empty() || rest.starts_with('.') => {
                dotted(rest.strip_prefix('.').unwrap_or(rest))
            }
            None => None,
        };
        let parsed = parsed.filter(|_| steps.len() < MAX_STEPS);
        let (step, after) = parsed
            .ok_or_else(|| ProbeError::Query(format!("cannot read the YAML path {path} at \"{rest}\"")))?;
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn dotted(text: &str) -> Option<(Step, &str)> {
    match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
        ("", rest) => bracketed(rest.strip_prefix('[')?),
        ("*", rest) => Some((Step::Keys(Vec::new()), rest)),
        (key, rest) => Some((Step::Key(key.to_owned()), rest)),
    }
}

fn bracketed(mut text: &str) -> Option<(Step, &str)> {
    let mut keys = Vec::new();
    while let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let (key, after) = text[1..].split_once(quote)?;
        keys.push(key.to_owned());
        match after.trim_start().split_at_checked(1)? {
            (",", more) => text = more.trim_start(),
            ("]", rest) if keys.len() == 1 => return Some((Step::Key(keys.pop()?), rest)),
            ("]", rest) => return Some((Step::Keys(keys), rest)),
            _ => return None,
        }
    }
    let (inside, rest) = text.split_once(']').filter(|_| keys.is_empty())?;
    let step = match inside.trim() {
        "" | ":" => Step::Indices(Vec::new()),
        "*" => Step::Keys(Vec::new()),
        several if several.contains(',') => {
            Step::Indices(several.split(',').map(|index| index.trim().parse().ok()).collect::<Option<_>>()?)
        }
        one => Step::Index(one.parse().ok()?),
    };
    Some((step, rest))
}

/// What is left of `node` after the steps. A step that selects several keeps their container, and
/// leaves out the members that lack the rest of the path.
pub(super) fn select(node: &Node, steps: &[Step]) -> Option<Node> {
    let Some((step, rest)) = steps.split_first() else { return Some(node.clone()) };
    match (step, node) {
        (Step::Key(key), _) => select(node.get(key)?, rest),
        (Step::Index(index), Node::List(nodes)) => select(nodes.get(*index)?, rest),
        (Step::Indices(wanted), Node::List(nodes)) => {
            let chosen =
                nodes.iter().enumerate().filter(|(index, _)| wanted.is_empty() || wanted.contains(index));
            Some(Node::List(chosen.filter_map(|(_, inner)| select(inner, rest)).collect()))
        }
        (Step::Keys(wanted), Node::Map(_)) => {
            let chosen =
                node.members().filter(|(key, _)| wanted.is_empty() || wanted.iter().any(|w| w == key));
            Some(Node::Map(
                chosen
                    .filter_map(|(key, inner)| {
                        Some([Node::Scalar { text: key.into(), plain: false }, select(inner, rest)?])
                    })
                    .flatten()
                    .collect(),
            ))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Step::*;
    use super::*;

    #[test]
    fn reads_every_spelling() {
        let key = |name: &str| Key(name.into());
        assert_eq!(parse("$.a['b.c'][0]"), Ok(vec![key("a"), key("b.c"), Index(0)]));
        assert_eq!(parse("a[][:].*"), Ok(vec![key("a"), Indices(vec![]), Indices(vec![]), Keys(vec![])]));
        assert_eq!(
            parse(r#"["a", 'b'][1,2]"#),
            Ok(vec![Keys(vec!["a".into(), "b".into()]), Indices(vec![1, 2])])
        );
        for bad in ["a[", "a['b", "a[x]", "a..b", "['a',1]", "[0]b"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn quoted_keys_come_back_whole(keys in prop::collection::vec("[^']{0,8}", 0..5), junk in r#"[\[\]'".,:$*é0a ]{0,12}"#) {
            let path: String = keys.iter().map(|key| format!("['{key}']")).collect();
            prop_assert_eq!(parse(&path), Ok(keys.into_iter().map(Key).collect()));
            if let Err(problem) = parse(&junk) {
                prop_assert!(problem.to_string().contains(&junk));
            }
        }
    }
}
