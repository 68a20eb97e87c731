//! Deleting the object that runs a workload's replicas, such as a Deployment's live ReplicaSet, stops the
//! workload. If the workload is protected, only its controller may do that.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde_json::Value;
use stanchion_policy::protection::{Id, wording};
use stanchion_policy::{Check, Meta, Request, Subject, User, split_api_version};

use super::ancestors::{MAX_DEPTH, read_metadata};
use super::blockers::is_protected;
use super::{DeletionGuard, cascading, deleted_object};
use crate::cluster::{Kind, Reader};

/// DaemonSets have no replica count, and run pods for as long as they exist.
pub const DAEMON_SETS: &str = "daemonsets.apps";

/// The users that may always delete such objects. The garbage collector deletes only what has lost its
/// owners, and the controller manager uses its own name where its controllers have no accounts.
pub const BUILT_IN_CONTROLLERS: [&str; 3] = [
    "system:serviceaccount:kube-system:deployment-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// The owner that an object names as its controller.
struct Parent {
    kind: Arc<Kind>,
    id: Id,
    meta: Meta,
}

impl DeletionGuard {
    /// Refuses to delete an object that runs the replicas of a protected workload.
    pub async fn check_replicas(&self, reader: Reader<'_>, request: &Request<Value>) -> Check {
        let Some(object) = deleted_object(request)? else { return Ok(()) };
        let meta = Meta::of(object);
        let id = Id::of(&request.resource.qualified(), &meta);
        let refusal = match self.protected_workload(reader, request, &id, &meta, object).await {
            Ok(None) => return Ok(()),
            Err(_) if meta.ignores_failed_lookups() => return Ok(()),
            Ok(Some((workload, parent))) => {
                wording::runs_replicas(&workload, is_custom(&parent.kind).then_some(&parent.id))
            }
            Err(error) => wording::search_failed(&id, &error),
        };
        Err(refusal.about(Subject::of(request, &meta)))
    }

    /// The protected object that this deletion would stop, and the deleted object's own parent.
    async fn protected_workload(
        &self,
        reader: Reader<'_>,
        request: &Request<Value>,
        id: &Id,
        meta: &Meta,
        object: &Value,
    ) -> Result<Option<(Id, Parent)>> {
        let user = &request.user_info;
        if meta.is_terminating() || BUILT_IN_CONTROLLERS.contains(&user.username.as_str()) {
            return Ok(None);
        }
        let is_live = id.resource == DAEMON_SETS
            || cascading::replicas(reader, id, &request.resource.version, object).await? > Some(0);
        if !is_live {
            return Ok(None);
        }
        let Some(parent) = self.find_parent(reader, meta).await? else { return Ok(None) };
        let Some(workload) = self.first_protected(reader, &parent).await? else { return Ok(None) };
        let is_allowed =
            is_controller(reader, user, &parent).await.context("cannot tell who is its controller")?;
        Ok((!is_allowed).then_some((workload, parent)))
    }

    /// Finds the nearest protected object among `parent` and its chain of controlling owners.
    async fn first_protected(&self, reader: Reader<'_>, parent: &Parent) -> Result<Option<Id>> {
        let mut above = None;
        for _ in 0..MAX_DEPTH {
            let Parent { kind, id, meta } = above.as_ref().unwrap_or(parent);
            if is_protected(reader, kind, id, meta).await? {
                return Ok(Some(id.clone()));
            }
            let Some(next) = self.find_parent(reader, meta).await? else { return Ok(None) };
            above = Some(next);
        }
        bail!("a chain of owners is over the limit of {MAX_DEPTH}")
    }

    /// Reads the object's controlling owner. There is none if the owner is gone, is being deleted, or is of a
    /// kind that `--kinds` leaves out.
    async fn find_parent(&self, reader: Reader<'_>, meta: &Meta) -> Result<Option<Parent>> {
        let Some(owner) = meta.owner_references.iter().find(|owner| owner.controller == Some(true)) else {
            return Ok(None);
        };
        let group = split_api_version(&owner.api_version).0;
        let mut catalog = reader.cluster.catalog();
        if catalog.kind(group, &owner.kind).is_none() {
            catalog = reader.discover().await?;
        }
        let Some(kind) = catalog.kind(group, &owner.kind).filter(|kind| self.kinds.includes(kind)) else {
            return Ok(None);
        };
        let id = Id::of_owner(kind, meta, &owner.name);
        if !id.is_valid_for(kind) {
            return Ok(None);
        }
        let found = read_metadata(reader, kind, &id).await?;
        let found = found.filter(|found| found.uid == owner.uid && !found.is_terminating());
        Ok(found.map(|meta| Parent { kind: kind.clone(), id, meta }))
    }
}

fn is_custom(kind: &Kind) -> bool {
    kind.group.contains('.')
}

/// Whether `user` is the controller of a custom resource. An annotation on the resource may name that user.
/// Otherwise any service account that may write the resource's status counts, except a cluster admin, which
/// could belong to a deployment pipeline.
async fn is_controller(reader: Reader<'_>, user: &User, Parent { kind, id, meta }: &Parent) -> Result<bool> {
    if !is_custom(kind) {
        return Ok(false);
    }
    if let Some(named) = &meta.annotations.controller {
        return Ok(user.username == named);
    }
    if !user.username.starts_with("system:serviceaccount:") {
        return Ok(false);
    }
    let action = |verb: &str, group: &str, resource: &str| ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        namespace: Some(id.namespace.clone()),
        ..ResourceAttributes::default()
    };
    let write_status = |verb| ResourceAttributes {
        name: Some(id.name.clone()),
        subresource: kind.has_subresource("status").then(|| "status".to_owned()),
        ..action(verb, &kind.group, &kind.plural)
    };
    Ok((reader.may(user, write_status("update")).await? || reader.may(user, write_status("patch")).await?)
        && !reader.may(user, action("*", "*", "*")).await?)
}
