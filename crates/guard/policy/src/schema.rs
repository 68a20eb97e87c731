//! Which fields a kind has, from its CRD or the cluster's OpenAPI documents.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use stanchion_cel::{CompileError, Shape};

use crate::review::KindName;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    r#type: String,
    pub properties: BTreeMap<String, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<Additional>,
    all_of: Vec<Schema>,
    #[serde(rename = "$ref")]
    reference: String,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    embedded: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<KindName>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Schema(Box<Schema>),
}

#[derive(Deserialize)]
pub struct OpenApiDocument {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

/// A kind's schema, with those that it refers to.
pub struct KindSchema {
    root: Schema,
    named: BTreeMap<String, Schema>,
}

/// A position in a kind's schema. Where `schema` is `None`, any value is allowed.
#[derive(Clone, Copy)]
pub struct SchemaCursor<'a> {
    fields: &'a KindSchema,
    schema: Option<&'a Schema>,
}

/// A path or an expression names a field that the schema does not have.
#[derive(Debug, thiserror::Error)]
pub enum UnknownField {
    #[error("there is no field {0:?} in a list, only in its entries")]
    InList(String),
    #[error("there is no field {0:?}")]
    NoFields(String),
    #[error("there is no field {name:?} (there are: {known})")]
    NotAmong { name: String, known: String },
}

impl KindSchema {
    /// Finds the schema of a built-in or aggregated kind in its group's OpenAPI document.
    pub fn from_openapi(document: OpenApiDocument, kind: &str) -> Option<Self> {
        let named = document.components.schemas;
        let root = named.values().find(|schema| schema.kinds.iter().any(|known| known.kind == kind))?.clone();
        Some(Self { root, named })
    }

    /// Completes a CRD's schema with the fields that every object has.
    pub fn from_crd(mut root: Schema) -> Self {
        const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp \
            finalizers generateName generation labels managedFields name namespace ownerReferences \
            resourceVersion uid";
        let anything =
            |name: &str| (name.to_owned(), Schema { preserves_unknown: true, ..Schema::default() });
        let properties = METADATA.split(' ').map(anything).collect();
        root.properties.extend(["apiVersion", "kind"].map(anything));
        root.properties.insert("metadata".to_owned(), Schema { properties, ..Schema::default() });
        Self { root, named: BTreeMap::new() }
    }

    pub fn root(&self) -> SchemaCursor<'_> {
        SchemaCursor { fields: self, schema: Some(&self.root) }
    }
}

impl<'a> SchemaCursor<'a> {
    pub fn anything(self) -> Self {
        Self { schema: None, ..self }
    }

    pub fn field(self, name: &str) -> Result<Self, UnknownField> {
        let Some(schema) = self.schema else { return Ok(self) };
        match (schema.properties.get(name), &schema.additional_properties) {
            (Some(field), _) => Ok(self.resolve(field)),
            (_, Some(Additional::Schema(value))) => Ok(self.resolve(value)),
            (_, Some(Additional::Allowed(true))) => Ok(self.anything()),
            _ if schema.preserves_unknown || schema.embedded => Ok(self.anything()),
            _ if schema.items.is_some() => Err(UnknownField::InList(name.into())),
            _ if schema.properties.is_empty() => Err(UnknownField::NoFields(name.into())),
            _ => {
                Err(UnknownField::NotAmong { name: name.into(), known: schema.properties.keys().join(", ") })
            }
        }
    }

    pub fn is_text(self) -> bool {
        self.schema.is_some_and(|schema| schema.r#type == "string")
    }

    /// Moves to `schema`, following its `$ref` if it has one.
    fn resolve(self, schema: &'a Schema) -> Self {
        // Built-in schemas wrap a reference in allOf, to give it a description.
        let reference = schema.all_of.first().map_or(&schema.reference, |wrapped| &wrapped.reference);
        // A named object without fields is a RawExtension or the like.
        let is_described = |target: &&Schema| target.r#type != "object" || !target.properties.is_empty();
        let schema = match reference.rsplit_once('/') {
            Some((_, name)) => self.fields.named.get(name).filter(is_described),
            None => Some(schema),
        };
        Self { schema, ..self }
    }
}

/// Lets CEL check an expression's fields against the schema.
impl Shape for SchemaCursor<'_> {
    fn field(self, name: &str) -> Result<Self, CompileError> {
        SchemaCursor::field(self, name).map_err(|error| CompileError::UnknownField(error.to_string()))
    }

    fn entry(self) -> Option<Self> {
        match self.schema {
            Some(Schema { items: Some(entry), .. }) => Some(self.resolve(entry)),
            Some(schema) if !(schema.preserves_unknown && schema.r#type.is_empty()) => None,
            _ => Some(self.anything()),
        }
    }

    fn may_be_boolean(self) -> bool {
        self.schema.is_none_or(|schema| matches!(schema.r#type.as_str(), "" | "boolean"))
    }
}
