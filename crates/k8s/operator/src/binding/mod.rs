//! ScanSettingBindings: from profiles and a setting to a suite.

mod plan;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use stanchion_crds::*;

use self::plan::{Obstacle, Source};
use crate::context::{Context, now};
use crate::events::Announcer;
use crate::objects::{self, Kinship, Object};
use crate::progress::READY;

/// Profiles are not watched, and someone may write one by hand.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub async fn reconcile(context: Arc<Context>, mut binding: ScanSettingBinding) -> anyhow::Result<Action> {
    if objects::is_deleted(&binding) {
        return Ok(Action::await_change());
    }
    let events = Announcer::new(&context, "scansettingbindingctrl", &binding, "");
    let mut status = binding.status.clone();
    let (phase, reason, message, event) = match bind(&context, &binding, &mut status, &events).await {
        Ok(BindingPhase::Suspended) => (
            BindingPhase::Suspended,
            "Suspended",
            "The scan setting binding uses a suspended setting".into(),
            None,
        ),
        Ok(phase) => (phase, "Processed", "The scan setting binding was successfully processed".into(), None),
        Err(error) => match error.downcast()? {
            Obstacle::Waiting(message) => (BindingPhase::Pending, "Pending", message, None),
            Obstacle::Missing(message) => {
                (BindingPhase::Pending, "Pending", message, Some("NamedReferenceLookupError"))
            }
            Obstacle::Invalid(event, message) => (BindingPhase::Invalid, "Invalid", message, Some(event)),
        },
    };
    status.phase = Some(phase);
    status.conditions.set(READY, phase == BindingPhase::Ready, reason, &message, now());
    if let Some(event) = event.filter(|_| status != binding.status) {
        events.warning(event, &message).await;
    }
    objects::set_status(&context.api(), &mut binding, status).await?;
    Ok(if phase == BindingPhase::Ready { Action::await_change() } else { Action::requeue(LOOK_AGAIN) })
}

/// Fails with an [`Obstacle`] where the user has to wait or act.
async fn bind(
    context: &Context,
    binding: &ScanSettingBinding,
    status: &mut BindingStatus,
    events: &Announcer<'_>,
) -> anyhow::Result<BindingPhase> {
    let name = binding.name_any();
    plan::check_references(binding)?;
    let setting: ScanSetting = get(context, &binding.settings_ref.name).await?;
    let old = own_suite(context, binding).await?;
    let scans = scans(context, binding, &setting).await;

    let mut suite = match &old {
        Some(old) => old.clone(),
        None if setting.suite.suspend => return Ok(BindingPhase::Suspended),
        None => ComplianceSuite { metadata: objects::child_of(binding, name.clone()), ..Default::default() },
    };
    // A suspension must reach the suite even while one of its profiles is broken.
    suite.spec.settings = setting.suite.clone();
    let obstacle = scans.map(|scans| suite.spec.scans = scans).err();
    if Some(&suite) != old.as_ref() && (old.is_some() || obstacle.is_none()) {
        let (done, failed) =
            if old.is_some() { ("Updated", "SuiteNotUpdated") } else { ("Created", "SuiteNotCreated") };
        if let Err(error) = objects::put(&context.api(), &suite).await {
            if objects::has_code(&error, 403) || objects::has_code(&error, 422) {
                return Err(Obstacle::Invalid(failed, objects::describe(&error.into())).into());
            }
            return Err(error.into());
        }
        let message =
            format!("ComplianceSuite {}/{name} {}", context.settings.namespace, done.to_lowercase());
        events.normal(&format!("Suite{done}"), &message).await;
        if setting.roles.is_empty() {
            events
                .warning("EmptyRoles", &format!("{} has no roles, so no node is scanned", setting.name_any()))
                .await;
        }
    }
    if let Some(obstacle) = obstacle {
        return Err(obstacle);
    }
    status.output_ref =
        Some(SuiteReference { api_group: GROUP.into(), kind: "ComplianceSuite".into(), name });
    Ok(if setting.suite.suspend { BindingPhase::Suspended } else { BindingPhase::Ready })
}

async fn own_suite(
    context: &Context,
    binding: &ScanSettingBinding,
) -> anyhow::Result<Option<ComplianceSuite>> {
    let (api, name) = (context.api::<ComplianceSuite>(), binding.name_any());
    let Some(mut suite) = api.get_opt(&name).await? else { return Ok(None) };
    let kinship = objects::kinship(binding, &suite);
    if kinship == Kinship::Leftover {
        objects::delete(&api, &name, &suite.uid().unwrap_or_default(), DeleteParams::background()).await?;
    }
    if kinship == Kinship::Leftover || objects::is_deleted(&suite) {
        return Err(Obstacle::Waiting(format!(
            "waiting for the earlier ComplianceSuite {name} to be deleted"
        ))
        .into());
    }
    match kinship {
        Kinship::Child => Ok(Some(suite)),
        // Restoring from a backup drops owners, but keeps the binding's status.
        Kinship::Ownerless if binding.status.output_ref.is_some() => {
            objects::set_controller(&mut suite, objects::as_owner(binding));
            Ok(Some(api.replace(&name, &Default::default(), &suite).await?))
        }
        _ => {
            let message =
                format!("ComplianceSuite {name} exists and is not this binding's; delete it, or rename one");
            Err(Obstacle::Invalid("SuiteNotCreated", message).into())
        }
    }
}

async fn scans(
    context: &Context,
    binding: &ScanSettingBinding,
    setting: &ScanSetting,
) -> anyhow::Result<Vec<NamedScan>> {
    let mut sources = Vec::new();
    for Reference { name, kind, .. } in &binding.profiles {
        sources.push(if kind.eq_ignore_ascii_case("Profile") {
            let profile: Profile = get(context, name).await?;
            Source::of_profile(&profile, &bundle_of(context, &profile).await?)?
        } else {
            let profile: TailoredProfile = get(context, name).await?;
            plan::check_ready(&profile)?;
            match ScannerType::of(profile.annotations()) {
                ScannerType::Cel => Source::of_tailored_cel(&profile),
                ScannerType::Scap => {
                    Source::of_tailored(&profile, &bundle_of_tailored(context, &profile).await?)?
                }
            }
        });
    }
    Ok(plan::scans(&sources, setting)?)
}

async fn bundle_of_tailored(context: &Context, profile: &TailoredProfile) -> anyhow::Result<ProfileBundle> {
    match profile.spec.rule_choices().next() {
        Some(choice) if profile.spec.extends.is_empty() => {
            bundle_of(context, &get::<Rule>(context, &choice.name).await?).await
        }
        _ => bundle_of(context, &get::<Profile>(context, &profile.spec.extends).await?).await,
    }
}

async fn bundle_of(context: &Context, object: &impl Object) -> anyhow::Result<ProfileBundle> {
    let owner = objects::controller_of(object).map(|owner| &owner.name);
    let name = object.labels().get(keys::PROFILE_BUNDLE).or(owner);
    let name = name
        .ok_or_else(|| Obstacle::Invalid("ReferenceError", format!("{} has no bundle", object.name_any())))?;
    get(context, name).await
}

async fn get<K: Object<Scope = NamespaceResourceScope>>(context: &Context, name: &str) -> anyhow::Result<K> {
    let found = if names::is_valid(name) { context.api().get_opt(name).await? } else { None };
    Ok(found.ok_or_else(|| Obstacle::Missing(format!("{} {name:?} was not found", K::kind(&()))))?)
}
