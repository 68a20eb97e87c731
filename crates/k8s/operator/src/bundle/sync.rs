//! Makes a bundle's objects match its content.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde::Deserialize;
use stanchion_bundle::Parsed;
use stanchion_crds::{Profile, ProfileBundle, Rule, Variable, keys};

use crate::context::Context;
use crate::objects::{self, Meta, Object, WRITES_AT_ONCE, list_metadata};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Existing {
    metadata: Meta,
    #[serde(default)]
    check_type: String,
}

fn selector(bundle: &str) -> String {
    format!("{}={bundle}", keys::PROFILE_BUNDLE)
}

/// How many objects a bundle has, if all came from the content with this digest.
pub async fn count(context: &Context, bundle: &str, digest: &str) -> anyhow::Result<Option<i64>> {
    let selector = selector(bundle);
    let lists = [
        list_metadata(&context.api::<Profile>(), &selector).await?,
        list_metadata(&context.api::<Rule>(), &selector).await?,
        list_metadata(&context.api::<Variable>(), &selector).await?,
    ];
    let objects = || lists.iter().flat_map(BTreeMap::values);
    let current =
        objects().all(|object| object.annotations.get(keys::IMAGE_DIGEST).is_some_and(|it| it == digest));
    Ok(current.then(|| objects().count() as i64))
}

/// Returns how many objects there are. Profiles go last, so that none names a rule that is not there yet.
pub async fn write(
    context: &Context,
    bundle: &ProfileBundle,
    digest: &str,
    parsed: Parsed,
) -> anyhow::Result<i64> {
    let count = parsed.variables.len() + parsed.rules.len() + parsed.profiles.len();
    let writer = Writer { context, bundle, digest };
    writer.replace_all(parsed.variables, |_, _| {}).await?;
    writer.replace_all(parsed.rules, remember_check_type).await?;
    writer.replace_all(parsed.profiles, |_, _| {}).await?;
    Ok(count as i64)
}

/// A rule that moved between Node and Platform says so, for the tailorings that still list it.
fn remember_check_type(rule: &mut Rule, old: &Existing) {
    let last = match &old.check_type {
        before if !before.is_empty() && *before != rule.definition.check_type => Some(before),
        _ => old.metadata.annotations.get(keys::RULE_LAST_CHECK_TYPE),
    };
    rule.annotations_mut().extend(last.map(|last| (keys::RULE_LAST_CHECK_TYPE.into(), last.clone())));
}

struct Writer<'a> {
    context: &'a Context,
    bundle: &'a ProfileBundle,
    digest: &'a str,
}

impl Writer<'_> {
    async fn replace_all<K>(&self, wanted: Vec<K>, carry_over: fn(&mut K, &Existing)) -> anyhow::Result<()>
    where
        K: Object<Scope = NamespaceResourceScope>,
    {
        let api = &self.context.api::<K>();
        let existing: Vec<Existing> = objects::list_as(api, &selector(&self.bundle.name_any())).await?;
        let mut existing: BTreeMap<_, _> =
            existing.into_iter().map(|it| (it.metadata.name.clone(), it)).collect();
        let mut writes = Vec::new();
        for mut object in wanted {
            object.labels_mut().insert(keys::PROFILE_BUNDLE.into(), self.bundle.name_any());
            object.annotations_mut().insert(keys::IMAGE_DIGEST.into(), self.digest.into());
            objects::set_controller(&mut object, objects::as_owner(self.bundle));
            if let Some(mut old) = existing.remove(&object.name_any()) {
                carry_over(&mut object, &old);
                old.metadata.annotations.retain(|key, _| !is_from_references(key));
                objects::succeed(object.meta_mut(), old.metadata);
            }
            writes.push(self.put(object));
        }
        stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        for Existing { metadata, .. } in existing.into_values() {
            // A Profile owns the TailoredProfiles that extend it, and those are the user's work.
            let how =
                if K::kind(&()) == "Profile" { DeleteParams::orphan() } else { DeleteParams::background() };
            objects::delete(api, &metadata.name, &metadata.uid, how).await?;
        }
        Ok(())
    }

    async fn put<K: Object<Scope = NamespaceResourceScope>>(&self, object: K) -> anyhow::Result<()> {
        objects::put_owned(&self.context.api(), &object, "bundle").await.map(drop)
    }
}

fn is_from_references(key: &str) -> bool {
    key.starts_with(keys::CONTROL_PREFIX) || [keys::STANDARDS, keys::CONTROLS].contains(&key)
}
