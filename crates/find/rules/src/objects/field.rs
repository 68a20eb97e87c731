//! The fields that a check is about, such as `container.ports[*].hostPort`.

use stanchion_cel::Value;

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[derive(Clone, Debug)]
enum Step {
    Key(Value),
    /// Every entry of a list or map.
    Each,
    Containers,
}

pub(super) struct Field {
    pub starts_at_pod: bool,
    steps: Vec<Step>,
}

/// One of the places that a field names.
#[derive(Default)]
pub(super) struct Spot {
    /// Keys and indexes, from the top of the object.
    pub trail: Vec<Value>,
    pub container: Value,
    /// The entry of the last `[*]`, and its key or index.
    pub item: Value,
    pub key: Value,
}

impl Field {
    pub fn parse(text: &str) -> Result<Self, String> {
        let malformed = || format!("the field {text:?} must be made of .name, [\"any key\"] and [*]");
        let (mut steps, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let (step, after) = if let Some(after) = rest.strip_prefix("[*]") {
                (Step::Each, after)
            } else if let Some(quoted) = rest.strip_prefix("[\"") {
                quoted
                    .split_once("\"]")
                    .map(|(key, after)| (Step::Key(key.into()), after))
                    .ok_or_else(malformed)?
            } else {
                let name = rest.strip_prefix('.').unwrap_or(rest);
                let (name, after) = name.split_at(name.find(|c| !is_plain(c)).unwrap_or(name.len()));
                (!name.is_empty()).then(|| (Step::Key(name.into()), after)).ok_or_else(malformed)?
            };
            steps.push(step);
            rest = after;
        }
        let first = if let Some(Step::Key(key)) = steps.first() { key.as_str() } else { None };
        let (starts_at_pod, start) = match first {
            Some("object") => (false, Vec::new()),
            Some("pod") => (true, Vec::new()),
            Some("container") => (true, vec![Step::Key("spec".into()), Step::Containers]),
            _ => return Ok(Self { starts_at_pod: false, steps }),
        };
        steps.splice(..1, start);
        Ok(Self { starts_at_pod, steps })
    }

    /// Visits each place below `start` with its value, which is null if it is missing. On an error,
    /// the trail leads to a value of the wrong type.
    pub fn walk(&self, start: &Value, spot: &mut Spot, visit: &mut Visit) -> Result<(), &'static str> {
        walk(&self.steps, start, spot, visit)
    }
}

type Visit<'a> = dyn FnMut(&Value, &Spot) + 'a;

fn walk(steps: &[Step], value: &Value, spot: &mut Spot, visit: &mut Visit) -> Result<(), &'static str> {
    let Some((step, rest)) = steps.split_first() else {
        visit(value, spot);
        return Ok(());
    };
    let mut descend = |key: Value, inner: &Value, spot: &mut Spot| {
        spot.trail.push(key);
        walk(rest, inner, spot, visit).map(|()| drop(spot.trail.pop()))
    };
    match (step, value) {
        (Step::Key(key), Value::Map(_) | Value::Null) => {
            descend(key.clone(), value.at(&[key.as_str().unwrap_or_default()]), spot)
        }
        (Step::Each, Value::List(_) | Value::Map(_) | Value::Null) => {
            let items = value.items().iter().zip(0..).map(|(item, index)| (Value::Int(index), item));
            items.chain(value.entries().iter().map(|(key, item)| (key.clone(), item))).try_for_each(
                |(key, item)| {
                    (spot.key, spot.item) = (key.clone(), item.clone());
                    descend(key, item, spot)
                },
            )
        }
        (Step::Containers, Value::Map(_) | Value::Null) => {
            for (name, list) in
                CONTAINER_LISTS.iter().filter_map(|name| Some(&value.entries()[value.position(name)?]))
            {
                spot.trail.push(name.clone());
                if !matches!(list, Value::List(_) | Value::Null) {
                    return Err("it is not a list");
                }
                for (container, index) in list.items().iter().zip(0..) {
                    spot.container = container.clone();
                    descend(Value::Int(index), container, spot)?;
                }
                spot.trail.pop();
            }
            Ok(())
        }
        (Step::Each, _) => Err("it is not a list"),
        _ => Err("it is not a map"),
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

pub(super) fn written(trail: &[Value]) -> String {
    let mut text = String::new();
    for step in trail {
        match step {
            Value::Text(key) if key.chars().all(is_plain) => {
                text.extend([if text.is_empty() { "" } else { "." }, key])
            }
            Value::Text(key) => text += &format!("[{key:?}]"),
            Value::Int(index) => text += &format!("[{index}]"),
            _ => {}
        }
    }
    text
}
