//! TailoredProfiles: from a user's choices to an XCCDF tailoring in a ConfigMap.

mod cel;
mod plan;
mod xml;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams};
use kube::runtime::controller::Action;
use stanchion_crds::*;

use self::plan::{Observed, Problem, Tailored};
use crate::context::Context;
use crate::events::Announcer;
use crate::objects::{self, Kinship, Object};

/// Rules and Variables are not watched, and someone may write one by hand.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub async fn reconcile(context: Arc<Context>, mut profile: TailoredProfile) -> anyhow::Result<Action> {
    if objects::is_deleted(&profile) {
        return Ok(Action::await_change());
    }
    let map_name = names::tailoring_config_map(&profile.name_any());
    let map = context.api::<ConfigMap>().get_opt(&map_name).await?;
    let planned = match map.as_ref().map(|map| objects::kinship(&profile, map)) {
        Some(Kinship::Foreign(owner)) => {
            Err(Problem::Invalid(format!("ConfigMap {map_name} belongs to {owner}")))
        }
        _ => plan::plan(&profile, &observe(&context, &profile).await?),
    };
    let (state, error_message) = match planned {
        Ok(tailored) => {
            return publish(&context, profile, tailored, map).await.map(|()| Action::await_change());
        }
        Err(Problem::Waiting(message)) => (TailoringState::Pending, message),
        Err(Problem::Invalid(message)) => {
            if let Some(map) = map.filter(|map| objects::kinship(&profile, map) == Kinship::Child) {
                let uid = map.uid().unwrap_or_default();
                objects::delete(&context.api::<ConfigMap>(), &map_name, &uid, DeleteParams::default())
                    .await?;
            }
            (TailoringState::Error, message)
        }
    };
    let status = TailoringStatus { state: Some(state), error_message, ..TailoringStatus::default() };
    objects::set_status(&context.api(), &mut profile, status).await?;
    Ok(Action::requeue(LOOK_AGAIN))
}

async fn observe(context: &Context, profile: &TailoredProfile) -> anyhow::Result<Observed> {
    let spec = &profile.spec;
    let named = |is_custom| {
        spec.rule_choices().filter(|it| it.is_custom() == is_custom).map(|it| it.name.clone()).collect()
    };
    Ok(Observed {
        // First: a bundle that is VALID now has all its objects by the time they are read.
        bundles: objects::list_as(&context.api::<ProfileBundle>(), "").await?,
        base: get_each(context, vec![spec.extends.clone()]).await?.into_values().next(),
        rules: get_each(context, named(false)).await?,
        custom_rules: get_each(context, named(true)).await?,
        variables: get_each(context, spec.set_values.iter().map(|choice| choice.name.clone()).collect())
            .await?,
    })
}

async fn get_each<K>(context: &Context, mut wanted: Vec<String>) -> kube::Result<BTreeMap<String, K>>
where
    K: Object<Scope = NamespaceResourceScope>,
{
    wanted.retain(|name| names::is_valid(name));
    let get = |name: String| async move {
        let mut found = context.api::<K>().get_opt(&name).await?;
        found.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
        Ok(found.map(|object| (name, object)))
    };
    let found = stream::iter(wanted).map(get).buffer_unordered(objects::WRITES_AT_ONCE);
    found.try_filter_map(|found| async { Ok(found) }).try_collect().await
}

async fn publish(
    context: &Context,
    mut profile: TailoredProfile,
    tailored: Tailored,
    old_map: Option<ConfigMap>,
) -> anyhow::Result<()> {
    let mut wanted = profile.clone();
    wanted.spec = tailored.spec;
    wanted.labels_mut().extend(tailored.labels);
    wanted.annotations_mut().extend(tailored.annotations);
    // One that something else controls, such as a policy, stays with it.
    if let Some(owner) = tailored.owner
        && objects::controller_of(&wanted).is_none_or(|owner| owner.api_version == API_VERSION)
    {
        objects::set_controller(&mut wanted, owner);
    }
    if wanted != profile {
        profile = context.api().replace(&profile.name_any(), &PostParams::default(), &wanted).await?;
    }

    let has_xml = !tailored.xml.is_empty();
    let mut map = old_map.clone().unwrap_or_default();
    map.metadata.name = Some(names::tailoring_config_map(&profile.name_any()));
    objects::set_controller(&mut map, objects::as_owner(&profile));
    map.annotations_mut().insert(keys::MANUAL_RULES.into(), tailored.manual_rules.join(","));
    map.data = Some([(keys::TAILORING_FILE.into(), tailored.xml)].into());
    if has_xml && Some(&map) != old_map.as_ref() {
        objects::put(&context.api(), &map).await?;
    }

    let warnings: Vec<_> = tailored.warnings.iter().map(|(_, message)| message.as_str()).collect();
    let status = TailoringStatus {
        id: tailored.id,
        state: Some(TailoringState::Ready),
        output_ref: has_xml.then(|| ConfigMapReference {
            name: map.name_any(),
            namespace: context.settings.namespace.clone(),
        }),
        error_message: String::new(),
        warnings: warnings.join("\n"),
    };
    if status != profile.status {
        let events = Announcer::new(context, "tailoredprofile-controller", &profile, "");
        for (reason, message) in &tailored.warnings {
            events.warning(reason, message).await;
        }
    }
    objects::set_status(&context.api(), &mut profile, status).await
}
