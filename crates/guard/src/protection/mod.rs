//! Deletion protection: OpenKruise's label, on any kind, and on whatever would take that object along.

mod blockers;
mod cascading;
mod holders;
mod index;
mod kinds;
mod label;
mod lineage;
mod trace;
mod warnings;
mod wording;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

pub use holders::Holders;
pub use index::{Index, Indexed};
pub use kinds::SearchedKinds;
pub use label::{COPIES, INGRESS_GROUP, LABEL};

use self::label::{FORBIDDEN, Protection, is_container};
use self::lineage::{Id, orphans};
use crate::cluster::{Kind, PODS, Reader};
use crate::object::{Meta, Object, or_default};
use crate::review::{DeleteOptions, Operation, Request, Review};
use crate::verdict::{Cause, Check, Refusal, Subject, Verdict};

pub struct Protector {
    pub kinds: SearchedKinds,
    pub indexed: watch::Receiver<Indexed>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    #[serde(default, deserialize_with = "or_default")]
    delete_options: DeleteOptions,
}

impl Protector {
    /// `text` is the whole review, from which `Cascading` reads more than metadata.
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
                    self.check_holder(reader, &id, meta, &request.options).await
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
                    _ => self.check_holder(reader, &id, &pod, options).await,
                }
            }
        };
        let Err(mut refusal) = checked else { return Verdict::Allow };
        refusal.dry_run = !options.dry_run.is_empty();
        Verdict::Refuse(refusal.about(Subject::new("v1", "Pod", &pod)))
    }

    async fn check_holder(&self, reader: Reader<'_>, id: &Id, meta: &Meta, options: &DeleteOptions) -> Check {
        let (orphans, is_container) = (orphans(options, &id.resource, meta), is_container(&id.resource));
        if meta.is_terminating() || orphans && !is_container {
            return Ok(());
        }
        let findings = self.find_blockers(reader, id, meta, orphans).await;
        let risk_accepted = meta.annotations.ignore_failed_lookups.as_deref() == Some("true");
        match findings.failure {
            _ if !findings.blockers.is_empty() => Err(wording::holds(&findings.blockers, !is_container)),
            Some(error) if !risk_accepted => Err(wording::search_failed(id, &error)),
            _ => Ok(()),
        }
    }
}

fn whole_old_object(text: &str) -> Result<Value, Box<Refusal>> {
    let review = serde_json::from_str::<Review<Value>>(text);
    let review = review.map_err(|error| Refusal::new(Cause::Undecodable, error.to_string()))?;
    Ok(review.request.old_object.unwrap_or_default())
}
