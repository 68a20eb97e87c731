//! Deletion protection: OpenKruise's label, on any kind, and on whatever would take that object along.

mod blockers;
mod candidates;
mod cascading;
mod holders;
mod index;
mod kinds;
mod label;
mod lineage;
mod listing;
mod replicas;
mod trace;
mod warnings;
mod wording;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

pub use holders::Holders;
pub use index::{Index, Indexed};
pub use kinds::SearchedKinds;
pub use label::{COPIES, INGRESS_GROUP, LABEL, Protection};
pub use replicas::{BUILT_IN_CONTROLLERS, DAEMON_SETS};

use self::blockers::Deletion;
use self::label::{FORBIDDEN, is_container};
use self::lineage::{Id, orphans};
use self::listing::Listings;
use crate::cluster::{CLAIMS, Kind, PODS, Reader, VOLUMES};
use crate::object::{Meta, Object, or_default};
use crate::review::{DeleteOptions, Operation, Request, Review};
use crate::verdict::{Cause, Check, Refusal, Subject, Verdict};

pub struct Protector {
    pub kinds: SearchedKinds,
    pub indexed: watch::Receiver<Indexed>,
    listings: Listings,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    #[serde(default, deserialize_with = "or_default")]
    delete_options: DeleteOptions,
}

impl Protector {
    pub fn new(kinds: SearchedKinds, indexed: watch::Receiver<Indexed>) -> Self {
        Self { kinds, indexed, listings: Listings::default() }
    }

    /// `text` is the whole review, from which more than metadata is read for `Cascading` and for a claim.
    pub async fn judge_deletion(&self, reader: Reader<'_>, request: &Request<Object>, text: &str) -> Verdict {
        if request.operation != Operation::Delete || !request.sub_resource.is_empty() {
            return Verdict::Allow;
        }
        if let Some(error) = &request.undecodable {
            return Verdict::refuse(Cause::Undecodable, error);
        }
        // The name comes from the object, because a deletecollection's reviews have none.
        let Some(Object { metadata: meta }) = &request.old_object else { return Verdict::Allow };
        let id = Id::of(&request.resource.qualified(), meta);
        let checked = match Protection::of(meta) {
            Some(Protection::Always) => Err(wording::always(&id)),
            protection => {
                // Boxed, so that the commonest refusal does not carry the state of every lookup.
                Box::pin(async {
                    if protection.is_some() {
                        // A CRD can be megabytes, and only what is in it counts.
                        let object =
                            if is_container(&id.resource) { Value::Null } else { whole_old_object(text)? };
                        cascading::check(reader, &id, &request.resource.version, &object).await?;
                    }
                    let volume =
                        if id.resource == CLAIMS { volume_name(&whole_old_object(text)?) } else { None };
                    let orphans = orphans(&request.options, &id.resource, meta);
                    self.check_holder(reader, &Deletion { id: id.clone(), meta, orphans, volume }).await
                })
                .await
            }
        };
        checked.map_err(|refusal| refusal.about(Subject::of(request, meta))).into()
    }

    /// An eviction carries nothing of its pod, and no review of the deletion follows it.
    pub async fn judge_eviction(&self, reader: Reader<'_>, request: &Request<Eviction>) -> Verdict {
        if request.sub_resource != "eviction" {
            return Verdict::Allow;
        }
        let unspecified = Eviction::default();
        let options = &request.object.as_ref().unwrap_or(&unspecified).delete_options;
        let id = Id::new(PODS, &request.namespace, &request.name);
        let mut pod = Meta { namespace: id.namespace.clone(), name: id.name.clone(), ..Meta::default() };
        let checked = match reader.metadata(&Kind::named("", "v1", PODS).path(&id.namespace, &id.name)).await
        {
            Err(error) => Err(Refusal::new(
                Cause::LookupFailed,
                format!("{FORBIDDEN} for get pod error: {error:#}; try again"),
            )),
            Ok(None) => Ok(()),
            Ok(Some(found)) => {
                pod = found;
                match Protection::of(&pod) {
                    Some(Protection::Always) => Err(wording::always(&id)),
                    _ => {
                        let orphans = orphans(options, PODS, &pod);
                        self.check_holder(reader, &Deletion { id, meta: &pod, orphans, volume: None }).await
                    }
                }
            }
        };
        let Err(mut refusal) = checked else { return Verdict::Allow };
        refusal.dry_run = !options.dry_run.is_empty();
        Verdict::Refuse(refusal.about(Subject::new("v1", "Pod", &pod)))
    }

    async fn check_holder(&self, reader: Reader<'_>, deletion: &Deletion<'_>) -> Check {
        let Deletion { id, meta, orphans, .. } = deletion;
        let can_orphan = !is_container(&id.resource) && id.resource != CLAIMS;
        if meta.is_terminating() || *orphans && can_orphan {
            return Ok(());
        }
        let findings = self.find_blockers(reader, deletion).await;
        match findings.failure {
            _ if !findings.blockers.is_empty() => Err(wording::holds(&findings.blockers, can_orphan)),
            Some(error) if !meta.ignores_failed_lookups() => Err(wording::search_failed(id, &error)),
            _ => Ok(()),
        }
    }
}

fn volume_name(claim: &Value) -> Option<String> {
    let name = claim["spec"]["volumeName"].as_str()?;
    Id::new(VOLUMES, "", name).could_name(&Kind::volumes()).then(|| name.to_owned())
}

fn whole_old_object(text: &str) -> Result<Value, Box<Refusal>> {
    let review = serde_json::from_str::<Review<Value>>(text);
    let review = review.map_err(|error| Refusal::new(Cause::Undecodable, error.to_string()))?;
    Ok(review.request.old_object.unwrap_or_default())
}
