//! The controller of ScanSettingBindings, which turns profiles and a setting into a suite.

mod plan;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use stanchion_crds::*;

use self::plan::{BindError, ScanTemplate};
use crate::context::{Context, now};
use crate::events::EventRecorder;
use crate::objects::{self, Namespaced, Object, Ownership};
use crate::progress::READY;

/// Profiles are not watched, and someone may write one by hand.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

/// Brings the binding's suite up to date, and reports the outcome in the binding's status.
pub async fn reconcile(context: Arc<Context>, mut binding: ScanSettingBinding) -> anyhow::Result<Action> {
    if objects::is_deleted(&binding) {
        return Ok(Action::await_change());
    }
    let events = EventRecorder::new(&context, "scansettingbindingctrl", &binding, "");
    let mut status = binding.status.clone();
    let (phase, reason, message, event) = match sync_suite(&context, &binding, &mut status, &events).await {
        Ok(phase @ BindingPhase::Suspended) => {
            (phase, "Suspended", "The scan setting binding uses a suspended setting".into(), None)
        }
        Ok(phase) => (phase, "Processed", "The scan setting binding was successfully processed".into(), None),
        Err(error) => match error.downcast()? {
            BindError::Waiting(message) => (BindingPhase::Pending, "Pending", message, None),
            BindError::Missing(message) => {
                (BindingPhase::Pending, "Pending", message, Some("NamedReferenceLookupError"))
            }
            BindError::Invalid(event, message) => (BindingPhase::Invalid, "Invalid", message, Some(event)),
        },
    };
    status.phase = Some(phase);
    status.conditions.set(READY, phase == BindingPhase::Ready, reason, &message, now());
    if let Some(event) = event.filter(|_| status != binding.status) {
        events.warning(event, &message).await;
    }
    objects::set_status(&context.api(), &mut binding, status).await?;
    Ok(if phase == BindingPhase::Ready { Action::await_change() } else { Action::requeue(RECHECK_AFTER) })
}

/// Creates or updates the suite. Fails with a [`BindError`] if the user has to wait or act.
async fn sync_suite(
    context: &Context,
    binding: &ScanSettingBinding,
    status: &mut BindingStatus,
    events: &EventRecorder<'_>,
) -> anyhow::Result<BindingPhase> {
    let name = binding.name_any();
    plan::check_references(binding)?;
    let setting: ScanSetting = get(context, &binding.settings_ref.name).await?;
    let old = find_or_adopt_suite(context, binding).await?;
    let scans = wanted_scans(context, binding, &setting).await;

    let mut suite = match &old {
        Some(old) => old.clone(),
        None if setting.suite.suspend => return Ok(BindingPhase::Suspended),
        None => ComplianceSuite { metadata: objects::child_of(binding, name.clone()), ..Default::default() },
    };
    // A suspension must reach the suite even while one of its profiles is broken.
    suite.spec.settings = setting.suite.clone();
    let scans_error = scans.map(|scans| suite.spec.scans = scans).err();
    if Some(&suite) != old.as_ref() && (old.is_some() || scans_error.is_none()) {
        let (done, failed) =
            if old.is_some() { ("Updated", "SuiteNotUpdated") } else { ("Created", "SuiteNotCreated") };
        match context.put(&suite).await {
            Err(error) if objects::is_rejected(&error) => {
                bail!(BindError::Invalid(failed, objects::describe(&error.into())))
            }
            written => written?,
        };
        let message =
            format!("ComplianceSuite {}/{name} {}", context.settings.namespace, done.to_lowercase());
        events.normal(&format!("Suite{done}"), &message).await;
        if setting.roles.is_empty() {
            let message = format!("{} has no roles, so no node is scanned", setting.name_any());
            events.warning("EmptyRoles", &message).await;
        }
    }
    if let Some(scans_error) = scans_error {
        return Err(scans_error);
    }
    status.output_ref =
        Some(SuiteReference { api_group: GROUP.into(), kind: "ComplianceSuite".into(), name });
    Ok(if setting.suite.suspend { BindingPhase::Suspended } else { BindingPhase::Ready })
}

async fn find_or_adopt_suite(
    context: &Context,
    binding: &ScanSettingBinding,
) -> anyhow::Result<Option<ComplianceSuite>> {
    let (api, name) = (context.api::<ComplianceSuite>(), binding.name_any());
    let Some(mut suite) = api.get_opt(&name).await? else { return Ok(None) };
    let ownership = objects::ownership(binding, &suite);
    if ownership == Ownership::Leftover {
        context.delete(&suite).await?;
    }
    if ownership == Ownership::Leftover || objects::is_deleted(&suite) {
        bail!(BindError::Waiting(format!("waiting for the earlier ComplianceSuite {name} to be deleted")));
    }
    match ownership {
        Ownership::Child => Ok(Some(suite)),
        // Restoring from a backup drops owners, but keeps the binding's status.
        Ownership::Ownerless if binding.status.output_ref.is_some() => {
            objects::set_controller(&mut suite, objects::as_owner(binding));
            Ok(Some(api.replace(&name, &Default::default(), &suite).await?))
        }
        _ => {
            let message =
                format!("ComplianceSuite {name} exists and is not this binding's; delete it, or rename one");
            Err(BindError::Invalid("SuiteNotCreated", message).into())
        }
    }
}

async fn wanted_scans(
    context: &Context,
    binding: &ScanSettingBinding,
    setting: &ScanSetting,
) -> anyhow::Result<Vec<NamedScan>> {
    let mut templates = Vec::new();
    for Reference { name, kind, .. } in &binding.profiles {
        templates.push(if kind.eq_ignore_ascii_case("Profile") {
            let profile: Profile = get(context, name).await?;
            ScanTemplate::of_profile(&profile, &bundle_of(context, &profile).await?)?
        } else {
            let profile: TailoredProfile = get(context, name).await?;
            plan::check_ready(&profile)?;
            match ScannerType::of(profile.annotations()) {
                ScannerType::Cel => ScanTemplate::of_tailored_cel(&profile),
                ScannerType::Scap => {
                    ScanTemplate::of_tailored(&profile, &bundle_of_tailored(context, &profile).await?)?
                }
            }
        });
    }
    Ok(plan::scans(&templates, setting)?)
}

/// Finds the bundle of the profile that is extended, or else of the first rule.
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
    let missing = || BindError::Invalid("ReferenceError", format!("{} has no bundle", object.name_any()));
    get(context, name.ok_or_else(missing)?).await
}

/// Reads an object that the binding depends on, and fails with [`BindError::Missing`] if there is none.
async fn get<K: Namespaced>(context: &Context, name: &str) -> anyhow::Result<K> {
    let found = context.find(name).await?;
    Ok(found.ok_or_else(|| BindError::Missing(format!("{} {name:?} was not found", K::kind(&()))))?)
}
