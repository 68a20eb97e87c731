//! The controller of TailoredProfiles, which turns a user's choices into an XCCDF tailoring in a ConfigMap.

mod cel;
mod plan;
mod xml;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use stanchion_crds::*;

use self::plan::{Observed, Problem, Tailored};
use crate::context::Context;
use crate::events::EventRecorder;
use crate::objects::{self, Namespaced, Ownership};

/// Rules and Variables are not watched, and someone may write one by hand.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

pub async fn reconcile(context: Arc<Context>, mut profile: TailoredProfile) -> anyhow::Result<Action> {
    if objects::is_deleted(&profile) {
        return Ok(Action::await_change());
    }
    let map_name = names::tailoring_config_map(&profile.name_any());
    let map = context.api::<ConfigMap>().get_opt(&map_name).await?;
    let planned = match map.as_ref().map(|map| objects::ownership(&profile, map)) {
        Some(Ownership::Foreign(owner)) => {
            Err(Problem::Invalid(format!("ConfigMap {map_name} belongs to {owner}")))
        }
        _ => {
            let observed = observe(&context, &profile).await?;
            let plan = if cel::has_cel_rules(&profile.spec, &observed) { cel::plan } else { plan::plan };
            plan(&profile, &observed)
        }
    };
    let (state, error_message) = match planned {
        Ok(tailored) => {
            return publish(&context, profile, tailored, map).await.map(|()| Action::await_change());
        }
        Err(Problem::Waiting(message)) => (TailoringState::Pending, message),
        Err(Problem::Invalid(message)) => {
            if let Some(map) = map.filter(|map| objects::ownership(&profile, map) == Ownership::Child) {
                context.delete(&map).await?;
            }
            (TailoringState::Error, message)
        }
    };
    let status = TailoringStatus { state: Some(state), error_message, ..TailoringStatus::default() };
    objects::set_status(&context.api(), &mut profile, status).await?;
    Ok(Action::requeue(RECHECK_AFTER))
}

/// Reads the bundles, and the profile, rules and variables that the TailoredProfile refers to.
async fn observe(context: &Context, profile: &TailoredProfile) -> anyhow::Result<Observed> {
    let spec = &profile.spec;
    let (custom, bundled): (Vec<_>, Vec<_>) = spec.rule_choices().partition(|choice| choice.is_custom());
    let names = |choices: Vec<&RuleChoice>| choices.iter().map(|choice| choice.name.clone()).collect();
    let variables = spec.set_values.iter().map(|choice| choice.name.clone()).collect();
    Ok(Observed {
        // Bundles are read first, so that one seen as VALID has all its objects when those are read.
        bundles: objects::list_as(&context.api::<ProfileBundle>(), "").await?,
        base: context.find(&spec.extends).await?,
        rules: get_each(context, names(bundled)).await?,
        custom_rules: get_each(context, names(custom)).await?,
        variables: get_each(context, variables).await?,
    })
}

async fn get_each<K: Namespaced>(
    context: &Context,
    wanted: Vec<String>,
) -> kube::Result<BTreeMap<String, K>> {
    let get = |name: String| async move {
        let mut found = context.find::<K>(&name).await?;
        found.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
        Ok(found.map(|object| (name, object)))
    };
    let found = stream::iter(wanted).map(get).buffer_unordered(objects::WRITES_AT_ONCE);
    found.try_filter_map(|found| async { Ok(found) }).try_collect().await
}

/// Writes a valid profile's metadata, ConfigMap and status.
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
    // A profile that something else controls, such as a policy, keeps that controller.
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
        context.put(&map).await?;
    }

    let namespace = context.settings.namespace.clone();
    let status = TailoringStatus {
        id: tailored.id,
        state: Some(TailoringState::Ready),
        output_ref: has_xml.then(|| ConfigMapReference { name: map.name_any(), namespace }),
        error_message: String::new(),
        warnings: tailored.warnings.iter().map(|(_, message)| message).join("\n"),
    };
    if status != profile.status {
        let events = EventRecorder::new(context, "tailoredprofile-controller", &profile, "");
        for (reason, message) in &tailored.warnings {
            events.warning(reason, message).await;
        }
    }
    objects::set_status(&context.api(), &mut profile, status).await
}
