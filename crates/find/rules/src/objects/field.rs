//! Finds the values that a check is about, by a field such as `container.ports[*].hostPort`.

use stanchion_cel::Value;
use stanchion_field_path::{self as field_path, Part};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[derive(Clone, Debug)]
enum Step {
    Key(Value),
    /// Every entry of a list or map.
    Each,
    /// Every container of a pod's spec, with the init and ephemeral ones.
    Containers,
}

pub(super) struct Field {
    pub starts_at_pod: bool,
    steps: Vec<Step>,
}

/// One of the places in an object that a field matches.
#[derive(Default)]
pub(super) struct Location {
    /// Keys and indexes, from the top of the object.
    pub path: Vec<Value>,
    pub container: Value,
    /// The entry of the last `[*]`, and its key or index.
    pub item: Value,
    pub key: Value,
}

impl Field {
    /// Parses a field. Returns `None` unless it is made of names, quoted keys and `[*]`.
    pub fn parse(text: &str) -> Option<Self> {
        let steps = field_path::parse(text).map(|segment| match segment.ok()? {
            segment if segment.written == "[*]" => Some(Step::Each),
            segment => Some(Step::Key(segment.strict_key().ok()?.as_str().into())),
        });
        let mut steps: Vec<_> = steps.collect::<Option<_>>()?;
        let first = if let Some(Step::Key(key)) = steps.first() { key.as_str() } else { None };
        let (starts_at_pod, start) = match first {
            Some("object") => (false, Vec::new()),
            Some("pod") => (true, Vec::new()),
            Some("container") => (true, vec![Step::Key("spec".into()), Step::Containers]),
            _ => return Some(Self { starts_at_pod: false, steps }),
        };
        steps.splice(..1, start);
        Some(Self { starts_at_pod, steps })
    }

    /// Visits each place below `start` with its value, which is null if it is missing. After an error, the
    /// location's path leads to the value that has the wrong type.
    pub fn walk(
        &self,
        start: &Value,
        location: &mut Location,
        visit: &mut Visit,
    ) -> Result<(), &'static str> {
        walk(&self.steps, start, location, visit)
    }
}

type Visit<'a> = dyn FnMut(&Value, &Location) + 'a;

/// Follows the remaining steps from `value`, and keeps `location` up to date on the way.
fn walk(
    steps: &[Step],
    value: &Value,
    location: &mut Location,
    visit: &mut Visit,
) -> Result<(), &'static str> {
    let Some((step, rest)) = steps.split_first() else {
        visit(value, location);
        return Ok(());
    };
    let mut descend = |key: Value, inner: &Value, location: &mut Location| {
        location.path.push(key);
        walk(rest, inner, location, visit).map(|()| drop(location.path.pop()))
    };
    match (step, value) {
        (Step::Key(key), Value::Map(_) | Value::Null) => {
            descend(key.clone(), value.at(&[key.as_str().unwrap_or_default()]), location)
        }
        (Step::Each, Value::List(_) | Value::Map(_) | Value::Null) => {
            let items = value.items().iter().zip(0..).map(|(item, index)| (Value::Int(index), item));
            let members = value.entries().iter().map(|(key, item)| (key.clone(), item));
            items.chain(members).try_for_each(|(key, item)| {
                (location.key, location.item) = (key.clone(), item.clone());
                descend(key, item, location)
            })
        }
        (Step::Containers, Value::Map(_) | Value::Null) => {
            for index in CONTAINER_LISTS.iter().filter_map(|name| value.position(name)) {
                let (name, list) = &value.entries()[index];
                location.path.push(name.clone());
                if !matches!(list, Value::List(_) | Value::Null) {
                    return Err("it is not a list");
                }
                for (container, index) in list.items().iter().zip(0..) {
                    location.container = container.clone();
                    descend(Value::Int(index), container, location)?;
                }
                location.path.pop();
            }
            Ok(())
        }
        (Step::Each, _) => Err("it is not a list"),
        _ => Err("it is not a map"),
    }
}

/// Writes a path of keys and indexes as users see it.
pub(super) fn print(path: &[Value]) -> String {
    field_path::print(path.iter().filter_map(|step| match step {
        Value::Int(index) => Some(Part::Index(*index as usize)),
        key => key.as_str().map(Part::Key),
    }))
}
