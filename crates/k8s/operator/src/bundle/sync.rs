//! Makes a bundle's objects match its content.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde::Deserialize;
use stanchion_bundle::Parsed;
use stanchion_crds::{Profile, ProfileBundle, Rule, Variable, keys};

use crate::context::Context;
use crate::objects::{self, Meta, Namespaced, WRITES_AT_ONCE};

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

/// Counts a bundle's objects, or returns `None` if any came from content with another digest.
pub async fn count(context: &Context, bundle: &str, digest: &str) -> anyhow::Result<Option<i64>> {
    let selector = selector(bundle);
    let lists = [
        context.list_metadata::<Profile>(&selector).await?,
        context.list_metadata::<Rule>(&selector).await?,
        context.list_metadata::<Variable>(&selector).await?,
    ];
    let objects = || lists.iter().flat_map(BTreeMap::values);
    let current = objects()
        .all(|object| object.annotations.get(keys::IMAGE_DIGEST).is_some_and(|found| found == digest));
    Ok(current.then(|| objects().count() as i64))
}

/// Writes all of a bundle's objects and counts them. Profiles go last, so that none names a missing rule.
pub async fn write(
    context: &Context,
    bundle: &ProfileBundle,
    digest: &str,
    parsed: Parsed,
) -> anyhow::Result<i64> {
    let count = parsed.variables.len() + parsed.rules.len() + parsed.profiles.len();

    replace_all(context, bundle, digest, parsed.variables, |_, _| {}).await?;
    replace_all(context, bundle, digest, parsed.rules, remember_check_type).await?;
    replace_all(context, bundle, digest, parsed.profiles, |_, _| {}).await?;
    Ok(count as i64)
}

/// Notes the old type of a rule that moved between Node and Platform, for the tailorings that still list it.
fn remember_check_type(rule: &mut Rule, old: &Existing) {
    let last = match &old.check_type {
        before if !before.is_empty() && *before != rule.definition.check_type => Some(before),
        _ => old.metadata.annotations.get(keys::RULE_LAST_CHECK_TYPE),
    };
    rule.annotations_mut().extend(last.map(|last| (keys::RULE_LAST_CHECK_TYPE.into(), last.clone())));
}

/// Writes `wanted` and deletes the bundle's other objects of the kind. `carry_over` copies from a stored object.
async fn replace_all<K: Namespaced>(
    context: &Context,
    bundle: &ProfileBundle,
    digest: &str,
    wanted: Vec<K>,
    carry_over: fn(&mut K, &Existing),
) -> anyhow::Result<()> {
    let api = &context.api::<K>();
    let existing: Vec<Existing> = objects::list_as(api, &selector(&bundle.name_any())).await?;
    let mut existing: BTreeMap<_, _> =
        existing.into_iter().map(|old| (old.metadata.name.clone(), old)).collect();
    let mut writes = Vec::new();
    for mut object in wanted {
        object.labels_mut().insert(keys::PROFILE_BUNDLE.into(), bundle.name_any());
        object.annotations_mut().insert(keys::IMAGE_DIGEST.into(), digest.into());
        objects::set_controller(&mut object, objects::as_owner(bundle));
        if let Some(mut old) = existing.remove(&object.name_any()) {
            carry_over(&mut object, &old);
            old.metadata.annotations.retain(|key, _| !is_reference_key(key));
            objects::inherit_metadata(object.meta_mut(), old.metadata);
        }
        writes.push(async move { objects::put_owned(api, &object, "bundle").await.map(drop) });
    }
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    for Existing { metadata, .. } in existing.into_values() {
        // A Profile owns the TailoredProfiles that extend it, and those are the user's work.
        let how = if K::kind(&()) == "Profile" { DeleteParams::orphan() } else { DeleteParams::background() };
        objects::delete(api, &metadata.name, &metadata.uid, how).await?;
    }
    Ok(())
}

fn is_reference_key(key: &str) -> bool {
    key.starts_with(keys::CONTROL_PREFIX) || [keys::STANDARDS, keys::CONTROLS].contains(&key)
}
