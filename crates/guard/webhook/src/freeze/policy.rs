//! A policy's rules, bound to a kind that the cluster serves.

use std::sync::Arc;

use anyhow::Context;
use serde_json::{Value, json};

use super::resource::{FreezePolicy, GROUP, PLURAL};
use super::rules::Rules;
use crate::cluster::{Catalog, Kind, Reader};
use crate::expression::apart;
use crate::review::{api_version, split_api_version};
use crate::schema::Fields;

/// A webhook's name is the policy's plus a suffix, and has at most 253 letters.
const MAX_NAME: usize = 200;

pub struct Policy {
    pub name: String,
    pub rules: Arc<Rules>,
    /// With the policy's version as its only one.
    pub kind: Kind,
    /// Where `scale` writes, as a JSON pointer, if the policy can freeze that.
    pub replicas: Option<String>,
}

/// Why a policy cannot be used.
pub enum Fault {
    Invalid(String),
    UnknownKind(String),
    UnknownField(String),
    Lookup(anyhow::Error),
}

impl Fault {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "Invalid",
            Self::UnknownKind(_) => "UnknownKind",
            Self::UnknownField(_) => "UnknownField",
            Self::Lookup(_) => "LookupFailed",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Invalid(message) | Self::UnknownKind(message) | Self::UnknownField(message) => {
                message.clone()
            }
            Self::Lookup(error) => format!("{error:#}"),
        }
    }
}

impl Policy {
    pub async fn bind(reader: Reader<'_>, written: &FreezePolicy) -> Result<Self, Fault> {
        if written.name().len() > MAX_NAME {
            return Err(Fault::Invalid(format!("metadata.name: it is over the limit of {MAX_NAME} letters")));
        }
        let spec = written.spec.clone();
        let rules = apart(|| Rules::compile(spec)).await.flatten().map_err(Fault::Invalid)?;
        let kind =
            find_kind(&reader.cluster.catalog(), &rules.spec.target.api_version, &rules.spec.target.kind)?;
        let replicas = replicas_pointer(reader, &kind).await.map_err(Fault::Lookup)?;
        let scaled = |pointer: &str, count| with_replicas(&Value::Null, pointer, json!(count));
        let replicas =
            replicas.filter(|pointer| rules.could_refuse(&scaled(pointer, 1), &scaled(pointer, 2)));
        Ok(Self { name: written.name().to_owned(), rules: Arc::new(rules), kind, replicas })
    }

    /// Whether its kind is still as it was.
    pub fn is_bound_to(&self, catalog: &Catalog) -> bool {
        find_kind(catalog, &self.kind.api_version(), &self.kind.kind).is_ok_and(|kind| kind == self.kind)
    }

    pub async fn check_fields(&self, reader: Reader<'_>) -> Result<(), Fault> {
        let fields = Fields::read(reader, &self.kind, self.kind.version()).await;
        let fields = fields
            .with_context(|| format!("cannot read the fields of {}", self.kind.kind))
            .map_err(Fault::Lookup)?;
        let rules = self.rules.clone();
        apart(move || rules.check_fields(fields.root())).await.flatten().map_err(Fault::UnknownField)
    }
}

fn find_kind(catalog: &Catalog, written_version: &str, name: &str) -> Result<Kind, Fault> {
    let (group, version) = split_api_version(written_version);
    let Some(kind) =
        catalog.kind(group, name).filter(|kind| kind.versions.iter().any(|served| served == version))
    else {
        let alike = catalog.kinds().find(|kind| kind.kind.eq_ignore_ascii_case(name) || kind.plural == name);
        let hint = alike.map(|kind| {
            format!("; did you mean {} in {}?", kind.kind, api_version(&kind.group, kind.version()))
        });
        let message = format!(
            "spec.target: the cluster serves no kind {name} in {written_version}{}",
            hint.unwrap_or_default()
        );
        return Err(Fault::UnknownKind(message));
    };
    let cause = match (group, kind.plural.as_str()) {
        ("admissionregistration.k8s.io", _) => "the API server shows no webhook this kind",
        (GROUP, PLURAL) => "a frozen policy could never be corrected",
        _ if !kind.has_verb("update") && !kind.has_verb("patch") => "this kind cannot be updated",
        _ => return Ok(Kind { versions: vec![version.to_owned()], ..Kind::clone(kind) }),
    };
    Err(Fault::Invalid(format!("spec.target: {cause}")))
}

async fn replicas_pointer(reader: Reader<'_>, kind: &Kind) -> anyhow::Result<Option<String>> {
    Ok(match reader.definition(&kind.resource()).await? {
        Some(definition) => definition.replicas_pointer(kind.version()),
        None => kind.has_subresource("scale").then(|| "/spec/replicas".to_owned()),
    })
}

pub fn with_replicas(object: &Value, pointer: &str, replicas: Value) -> Value {
    let mut scaled = object.clone();
    let place = pointer.split('/').skip(1).fold(&mut scaled, |place, field| {
        if !place.is_object() {
            *place = json!({});
        }
        &mut place[field]
    });
    *place = replicas;
    scaled
}
