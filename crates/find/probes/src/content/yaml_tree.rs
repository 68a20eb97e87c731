//! YAML and JSON as a tree that keeps what the probe needs: key order, and how scalars were quoted.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

use crate::error::{ProbeError, Result};

const MAX_DEPTH: usize = 128;
/// Nodes that aliases may add. Sharing makes them free to hold, but not to search.
const MAX_ALIASED: usize = 1_000_000;
/// A long text counts as several, since each use of it may be copied.
const BYTES_PER_NODE: usize = 64;

#[derive(Clone, Debug)]
pub(crate) enum Node {
    /// Only a plain scalar can be a number or a boolean.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Node]>),
    /// Keys and values in turn.
    Map(Rc<[Node]>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The members of a map; none for anything else.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Node)> {
        let pairs = if let Self::Map(nodes) = self { &**nodes } else { &[] };
        pairs.chunks_exact(2).filter_map(|pair| Some((pair[0].text()?, &pair[1])))
    }

    /// Of repeated keys the last holds, as for the programs that read these files.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let own = |key| self.members().filter(|(name, _)| *name == key).last().map(|(_, node)| node);
        own(key).or_else(|| match own("<<")? {
            Self::List(merged) => merged.iter().find_map(|map| map.get(key)),
            merged => merged.get(key),
        })
    }
}

#[derive(Default)]
struct Open {
    nodes: Vec<Node>,
    anchor: usize,
    size: usize,
    height: usize,
}

/// One node for each document that is not blank.
pub(crate) fn parse(text: &str) -> Result<Vec<Node>> {
    let (mut current, mut outer) = (Open::default(), Vec::new());
    let mut anchors: HashMap<usize, (Node, usize, usize)> = HashMap::new();
    let mut aliased = 0;
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        // The parser's own message can quote the text, which may be secret.
        let (event, _) = event.map_err(|error| {
            ProbeError::Parse(format!("not valid YAML or JSON at line {}", error.marker().line()))
        })?;
        let (anchor, (node, size, height)) = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if outer.is_empty() && matches!(&*text, "" | "~") => {
                continue;
            }
            Event::Scalar(text, style, anchor, tag) => {
                let plain = tag.map_or(style == ScalarStyle::Plain, |tag| !tag.to_string().ends_with("str"));
                (anchor, (Node::Scalar { text: Rc::from(&*text), plain }, 1 + text.len() / BYTES_PER_NODE, 0))
            }
            Event::Alias(anchor) => {
                let target = anchors
                    .get(&anchor)
                    .ok_or_else(|| ProbeError::Parse("an alias refers to a node that holds it".into()))?
                    .clone();
                aliased += target.1;
                (0, target)
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                outer.push(std::mem::replace(&mut current, Open { anchor, ..Open::default() }));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let done = std::mem::replace(&mut current, outer.pop().unwrap_or_default());
                let make = if matches!(event, Event::MappingEnd) { Node::Map } else { Node::List };
                (done.anchor, (make(done.nodes.into()), done.size + 1, done.height + 1))
            }
            _ => continue,
        };
        if height + outer.len() > MAX_DEPTH || aliased > MAX_ALIASED {
            return Err(ProbeError::Parse(format!(
                "nested more than {MAX_DEPTH} deep, or aliases add over {MAX_ALIASED} nodes"
            )));
        }
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), size, height));
        }
        current.nodes.push(node);
        (current.size, current.height) = (current.size + size, current.height.max(height));
    }
    Ok(current.nodes)
}
