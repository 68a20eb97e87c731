//! Which fields a kind has, from its CRD or the cluster's OpenAPI documents.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::Deserialize;

use crate::cluster::{Kind, Reader};
use crate::review::api_version;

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
    kinds: Vec<Identity>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Like(Box<Schema>),
}

#[derive(Clone, Deserialize)]
struct Identity {
    kind: String,
}

#[derive(Deserialize)]
struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

/// A kind's schema, with those that it refers to.
pub struct Fields {
    root: Schema,
    named: BTreeMap<String, Schema>,
}

/// A position in an object. Without a schema, anything may be there.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    fields: &'a Fields,
    schema: Option<&'a Schema>,
}

impl Fields {
    pub async fn read(reader: Reader<'_>, kind: &Kind, version: &str) -> anyhow::Result<Self> {
        if let Some(definition) = reader.definition(&kind.resource()).await? {
            return Ok(Self::custom(
                definition.schema(version).context("its CRD lacks that version")?.clone(),
            ));
        }
        let root = if kind.group.is_empty() { "api" } else { "apis" };
        let path = format!("/openapi/v3/{root}/{}", api_version(&kind.group, version));
        let named =
            reader.get::<Document>(&path).await?.context("it publishes no schema")?.components.schemas;
        let root = named.values().find(|schema| schema.kinds.iter().any(|known| known.kind == kind.kind));
        Ok(Self { root: root.context("it publishes no schema")?.clone(), named })
    }

    /// A CRD's schema leaves out what every object has.
    pub fn custom(mut root: Schema) -> Self {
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

    pub fn root(&self) -> Place<'_> {
        Place { fields: self, schema: Some(&self.root) }
    }
}

impl<'a> Place<'a> {
    pub fn anything(self) -> Self {
        Self { schema: None, ..self }
    }

    pub fn field(self, name: &str) -> Result<Self, String> {
        let Some(schema) = self.schema else { return Ok(self) };
        match (schema.properties.get(name), &schema.additional_properties) {
            (Some(field), _) => Ok(self.at(field)),
            (_, Some(Additional::Like(value))) => Ok(self.at(value)),
            (_, Some(Additional::Allowed(true))) => Ok(self.anything()),
            _ if schema.preserves_unknown || schema.embedded => Ok(self.anything()),
            _ if schema.items.is_some() => {
                Err(format!("there is no field {name:?} in a list, only in its entries"))
            }
            _ => {
                let known = schema.properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                let hint = if known.is_empty() { known } else { format!(" (there are: {known})") };
                Err(format!("there is no field {name:?}{hint}"))
            }
        }
    }

    /// `None` unless this may be a list.
    pub fn entry(self) -> Option<Self> {
        match self.schema {
            Some(Schema { items: Some(entry), .. }) => Some(self.at(entry)),
            Some(schema) if !(schema.preserves_unknown && schema.r#type.is_empty()) => None,
            _ => Some(self.anything()),
        }
    }

    pub fn is_text(self) -> bool {
        self.schema.is_some_and(|schema| schema.r#type == "string")
    }

    pub fn may_be_boolean(self) -> bool {
        self.schema.is_none_or(|schema| matches!(schema.r#type.as_str(), "" | "boolean"))
    }

    fn at(self, schema: &'a Schema) -> Self {
        // Built-in schemas wrap a reference in allOf, to give it a description.
        let reference = schema.all_of.first().map_or(&schema.reference, |wrapped| &wrapped.reference);
        let schema = match reference.rsplit_once('/') {
            // A named object without fields is a RawExtension or the like.
            Some((_, name)) => {
                self.fields.named.get(name).filter(|to| to.r#type != "object" || !to.properties.is_empty())
            }
            None => Some(schema),
        };
        Self { schema, ..self }
    }
}
