//! A policy's rules, bound to a kind that the cluster serves.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use serde_json::Value;
use stanchion_policy::freeze::{FreezePolicy, Rules, TargetError, with_replicas};
use stanchion_policy::schema::KindSchema;

use crate::cluster::{Catalog, Kind, Reader};

/// A webhook's name is the policy's plus a suffix, and has at most 253 letters.
const MAX_NAME: usize = 200;

pub struct Policy {
    pub name: String,
    pub rules: Arc<Rules>,
    /// The target kind, with the policy's version as its only one.
    pub kind: Kind,
    /// Where `scale` writes, as a JSON pointer, if the policy can freeze that.
    pub replicas: Option<String>,
}

/// Why a policy cannot be used. The variants' names are the reasons in its Ready condition.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
pub enum PolicyError {
    #[error("{0}")]
    Invalid(anyhow::Error),
    #[error("{0}")]
    UnknownKind(TargetError),
    #[error("{0}")]
    UnknownField(anyhow::Error),
    #[error("{0:#}")]
    LookupFailed(anyhow::Error),
}

/// Runs CEL work on another thread, where it can neither stall other reviews nor crash them.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| anyhow!("the CEL interpreter failed on it"))
}

impl Policy {
    /// Compiles a policy, and resolves its target among the kinds that the cluster serves.
    pub async fn bind(reader: Reader<'_>, written: &FreezePolicy) -> Result<Self, PolicyError> {
        if written.name().len() > MAX_NAME {
            let too_long = anyhow!("metadata.name: it is over the limit of {MAX_NAME} letters");
            return Err(PolicyError::Invalid(too_long));
        }
        let spec = written.spec.clone();
        let rules =
            run_blocking(|| Ok(Rules::compile(spec)?)).await.flatten().map_err(PolicyError::Invalid)?;
        let kind = rules.spec.target.find_kind(&reader.cluster.catalog()).map_err(|error| match error {
            TargetError::NotServed { .. } => PolicyError::UnknownKind(error),
            TargetError::Unsupported(_) => PolicyError::Invalid(error.into()),
        })?;
        let replicas = replicas_pointer(reader, &kind).await.map_err(PolicyError::LookupFailed)?;
        let scaled = |pointer: &str, count| with_replicas(&Value::Null, pointer, count);
        let replicas =
            replicas.filter(|pointer| rules.could_refuse(&scaled(pointer, 1), &scaled(pointer, 2)));
        Ok(Self { name: written.name().to_owned(), rules: Arc::new(rules), kind, replicas })
    }

    /// Whether the catalog still has the policy's kind unchanged.
    pub fn is_bound_to(&self, catalog: &Catalog) -> bool {
        self.rules.spec.target.find_kind(catalog).is_ok_and(|kind| kind == self.kind)
    }

    /// Checks the fields that the policy names against its kind's schema.
    pub async fn check_fields(&self, reader: Reader<'_>) -> Result<(), PolicyError> {
        let context = || format!("cannot read the fields of {}", self.kind.kind);
        let schema =
            read_schema(reader, &self.kind).await.with_context(context).map_err(PolicyError::LookupFailed)?;
        let rules = self.rules.clone();
        let checked = run_blocking(move || Ok(rules.check_fields(schema.root())?)).await;
        checked.flatten().map_err(PolicyError::UnknownField)
    }
}

/// Reads a kind's schema from its CRD, or else from the cluster's OpenAPI document.
async fn read_schema(reader: Reader<'_>, kind: &Kind) -> anyhow::Result<KindSchema> {
    if let Some(definition) = reader.definition(&kind.resource()).await? {
        let schema = definition.schema(kind.version()).context("its CRD lacks that version")?;
        return Ok(KindSchema::from_crd(schema.clone()));
    }
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let document = reader.get(&format!("/openapi/v3/{root}/{}", kind.api_version())).await?;
    document
        .and_then(|document| KindSchema::from_openapi(document, &kind.kind))
        .context("it publishes no schema")
}

/// The JSON pointer of the field that the kind's `scale` subresource writes.
async fn replicas_pointer(reader: Reader<'_>, kind: &Kind) -> anyhow::Result<Option<String>> {
    Ok(match reader.definition(&kind.resource()).await? {
        Some(definition) => definition.replicas_pointer(kind.version()),
        None => kind.has_subresource("scale").then(|| "/spec/replicas".to_owned()),
    })
}
