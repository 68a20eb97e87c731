//! Putting a fix into one object, and taking it out again.

mod ledger;
mod merge;

use std::borrow::Cow;

use serde_json::{Value, json};
use stanchion_crds::{Address, keys};

use self::ledger::Ledger;
pub use self::merge::Fields;
use crate::target::is_machine_config;

/// The field manager of every write to a fix's object.
pub const FIX_MANAGER: &str = "stanchion";
const UPSTREAM_MANAGER: &str = "compliance-operator";

/// A remediation's share of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub address: Address,
    /// What the fix sets.
    pub fields: Fields,
    /// What else the object needs if it has to be created.
    pub at_creation: Fields,
}

/// One write to a fix's object. With no `before` it creates, and with no `after` it deletes.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub address: Address,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// One remediation's hand on objects.
#[derive(Clone, Copy)]
pub struct Editor<'a> {
    pub name: &'a str,
    /// Whether the remediation of this name still exists.
    pub exists: &'a dyn Fn(&str) -> bool,
    /// Whether to leave in a MachineConfig what the Compliance Operator put there besides the fix.
    pub inherits: bool,
}

impl Editor<'_> {
    /// `None` if the object holds the fix already.
    pub fn put(self, part: &Part, before: Option<&Value>) -> Result<Option<Change>, String> {
        let has_it = |before| is_exactly(before, part) || (self.inherits && is_inherited(before, part));
        let mut after = match before {
            Some(before) if is_whole(&part.address, before) && has_it(before) => return Ok(None),
            Some(before) => before.clone(),
            None => blank(part),
        };
        let whole = is_whole(&part.address, &after);
        let created = before.is_none_or(|before| is_created(before) && has_nothing_but(before, part));
        let mut ledger = Ledger::of(&after)?.unwrap_or_else(|| Ledger::new(created));
        if ledger.holds(&after, self.name, &part.fields) {
            return Ok(None);
        }
        let fields = after.as_object_mut().ok_or("it is not an object")?;
        if whole {
            fields.remove("spec");
            merge::merge(fields, &part.fields);
        } else {
            ledger.rewrite(fields, self.name, Some(&part.fields), self.exists);
        }
        Ok(Some(Change { address: part.address.clone(), before: before.cloned(), after: Some(after) }))
    }

    /// `None` if the object has nothing of this remediation's that can be taken out.
    pub fn take_out(self, address: &Address, before: &Value) -> Result<Option<Change>, String> {
        let change =
            |after| Ok(Some(Change { address: address.clone(), before: Some(before.clone()), after }));
        if !before["metadata"]["deletionTimestamp"].is_null() {
            return Ok(None);
        }
        let Some(mut ledger) = Ledger::of(before)? else {
            // What the Compliance Operator patched has no record of what was there.
            return if is_whole(address, before) { change(None) } else { Ok(None) };
        };
        if !ledger.patches.contains_key(self.name) {
            return Ok(None);
        }
        let mut after = before.as_object().cloned().unwrap_or_default();
        ledger.rewrite(&mut after, self.name, None, self.exists);
        if !ledger.patches.is_empty() {
            change(Some(after.into()))
        } else if ledger.created && !is_shared(before) {
            change(None)
        } else {
            // It is its other owners' from now on.
            let mut after = Value::from(after);
            if let Some(Value::Object(annotations)) = after["metadata"].get_mut("annotations") {
                annotations.remove(keys::REMEDIATION);
            }
            change(Some(after))
        }
    }
}

/// The fields on which two parts of one object disagree.
pub fn disagreements(one: &Part, other: &Part) -> Vec<String> {
    merge::disagreements(&one.fields, &other.fields)
}

/// What is left of `part` under the parts of later remediations.
pub fn overridden_by<'a>(part: &'a Part, later: impl Iterator<Item = &'a Part>) -> Cow<'a, Part> {
    later.fold(Cow::Borrowed(part), |mut left, later| {
        let mut both = left.fields.clone();
        merge::combine(&mut both, &later.fields);
        left.to_mut().fields = merge::shared(&left.fields, &both);
        left
    })
}

/// The object as people read it: without what the API server and the ledger add.
pub fn without_bookkeeping(object: &Value) -> Value {
    let mut plain = object.as_object().cloned().unwrap_or_default();
    let noise = json!({"status": null, "metadata": {
        "annotations": {keys::PATCHES: null, "kubectl.kubernetes.io/last-applied-configuration": null},
        "creationTimestamp": null, "generation": null, "managedFields": null, "resourceVersion": null, "uid": null,
    }});
    merge::merge(&mut plain, noise.as_object().unwrap_or(&Fields::new()));
    if let Some(Value::Object(metadata)) = plain.get_mut("metadata") {
        metadata.retain(|_, value| *value != json!({}));
    }
    plain.into()
}

fn blank(part: &Part) -> Value {
    let Address { api_version, kind, namespace, name } = &part.address;
    let mut object = json!({"apiVersion": api_version, "kind": kind,
        "metadata": {"name": name, "annotations": {keys::REMEDIATION: ""}}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.as_str().into();
    }
    if let Value::Object(fields) = &mut object {
        merge::merge(fields, &part.at_creation);
    }
    object
}

fn is_created(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::REMEDIATION].is_string()
}

/// A MachineConfig that a remediation created is that remediation's alone, and needs no ledger.
fn is_whole(address: &Address, object: &Value) -> bool {
    is_machine_config(address) && is_created(object)
}

fn has_nothing_but(object: &Value, part: &Part) -> bool {
    let is_content = |key: &str| !["apiVersion", "kind", "metadata", "status"].contains(&key);
    let mut fields = object.as_object().into_iter().flatten();
    fields.all(|(key, value)| !is_content(key) || merge::satisfies(part.fields.get(key), value))
}

/// Whether the object has the part's fields, and no others in its spec.
fn is_exactly(object: &Value, part: &Part) -> bool {
    // A client with Go's types writes every empty field back.
    let is_set = |value: &Value| ![json!(""), json!(false), json!([])].contains(value);
    let spec = |spec: Option<&Value>| {
        let mut set = Fields::new();
        spec.and_then(Value::as_object).inspect(|spec| merge::merge(&mut set, spec));
        set.retain(|_, value| is_set(value));
        set
    };
    spec(object.get("spec")) == spec(part.fields.get("spec"))
        && part.fields.get("metadata").is_none_or(|wanted| merge::satisfies(object.get("metadata"), wanted))
}

/// The Compliance Operator merges each payload into the last, so its MachineConfig may hold more than the
/// fix. Taking the rest out would reboot the pool.
fn is_inherited(object: &Value, part: &Part) -> bool {
    is_upstreams(object)
        && object.as_object().is_some_and(|fields| {
            let mut patched = fields.clone();
            merge::merge(&mut patched, &part.fields);
            patched == *fields
        })
}

/// Whether the Compliance Operator, and nobody else, has written the object's spec.
pub fn is_upstreams(object: &Value) -> bool {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut writers = entries.filter(|entry| entry["fieldsV1"]["f:spec"].is_object()).peekable();
    writers.peek().is_some() && writers.all(|entry| entry["manager"] == UPSTREAM_MANAGER)
}

/// Whether anyone else has set more in it than its metadata and status.
fn is_shared(object: &Value) -> bool {
    object["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
        let mut fields = entry["fieldsV1"].as_object().into_iter().flat_map(Fields::keys);
        entry["manager"] != FIX_MANAGER
            && entry["manager"] != UPSTREAM_MANAGER
            && fields.any(|field| field != "f:metadata" && field != "f:status")
    })
}
