//! The webhooks of frozen fields. The API server itself passes whatever cannot break a rule, so that
//! an outage holds up as little as it can.

use std::collections::BTreeSet;

use super::deletion::label_of;
use super::hook::{BRIEF_SECONDS, Hook, Outage, SECONDS, literal, rule};
use crate::freeze::{Action, Policy, policies};
use crate::{LABEL, install, route};

/// Subresources whose updates carry the whole object.
const WHOLE_SUBRESOURCES: [&str; 4] = ["status", "resize", "ephemeralcontainers", "finalize"];

/// All policies share one object in etcd. Comparing fewer levels, or nothing, only sends the guard more.
const COMPARED_LEVELS: usize = 3;
const MAX_CONDITION: usize = 8000;

pub fn install_hook() -> Hook {
    let same = ["spec", "metadata.?labels", "metadata.?annotations", "metadata.?ownerReferences"]
        .map(|field| format!("object.?{field} == oldObject.?{field}"))
        .join(" && ");
    let releases = format!(
        "oldObject != null && has(oldObject.metadata.deletionTimestamp) && {same} && \
         size(object.metadata.?finalizers.orValue([])) < size(oldObject.metadata.?finalizers.orValue([]))"
    );
    Hook {
        name: "agentclusterinstallvalidators.admission.agentinstall.openshift.io".to_owned(),
        path: install::PATH.to_owned(),
        seconds: SECONDS,
        rules: vec![rule(&["CREATE", "UPDATE"], install::GROUP, install::VERSION, &[install::PLURAL])],
        conditions: vec![("not-only-removing-finalizers", format!("!({releases})"))],
        ..Hook::default()
    }
}

pub fn policies_hook() -> Hook {
    let kind = policies();
    Hook {
        name: format!("freezepolicies{}", crate::WEBHOOK_SUFFIX),
        path: route::POLICY.to_owned(),
        seconds: SECONDS,
        rules: vec![rule(&["CREATE", "UPDATE"], &kind.group, kind.version(), &[&kind.plural])],
        conditions: vec![("spec-changed", "oldObject == null || object.spec != oldObject.spec".to_owned())],
        ..Hook::default()
    }
}

/// The policy that a webhook of ours enforces.
pub fn policy_of(webhook: &str) -> Option<&str> {
    webhook
        .strip_suffix(".freeze.stanchion.dev")
        .or_else(|| webhook.strip_suffix(".freeze-scale.stanchion.dev"))
}

/// No policy covers objects in `own_namespace` whose names start with `own_name`: the guard could
/// otherwise not be repaired while it is down.
pub fn policy_hooks(policy: &Policy, own_namespace: &str, own_name: &str) -> Vec<Hook> {
    let (kind, spec) = (&policy.kind, &policy.rules.spec);
    let own = format!(
        "oldObject.metadata.?namespace.orValue('') == {} && oldObject.metadata.name.startsWith({})",
        literal(own_namespace),
        literal(own_name)
    );
    let exempt = format!(
        "request.userInfo.?username.orValue('') in {} || request.userInfo.?groups.orValue([]).exists(it, it in {})",
        literal(spec.exempt.users.clone()),
        literal(spec.exempt.groups.clone())
    );
    let (outage, seconds) =
        if spec.action == Action::Deny { (Outage::Refuse, SECONDS) } else { (Outage::Pass, BRIEF_SECONDS) };
    let hook = |suffix: &str, resources: &[&str], changed: String| Hook {
        name: format!("{}.{suffix}.stanchion.dev", policy.name),
        path: format!("{}{}", route::FREEZE, policy.name),
        outage,
        seconds,
        rules: vec![rule(&["UPDATE"], &kind.group, kind.version(), resources)],
        namespaces: spec.target.namespace_selector.clone(),
        conditions: vec![
            ("not-the-guard", format!("!({own})")),
            ("not-exempt", format!("!({exempt})")),
            ("changed", changed),
        ],
        ..Hook::default()
    };

    let subresources = WHOLE_SUBRESOURCES.iter().filter(|name| kind.has_subresource(name));
    let resources: Vec<_> =
        subresources.map(|name| format!("{}/{name}", kind.plural)).chain([kind.plural.clone()]).collect();
    let changed: BTreeSet<_> = policy.rules.watched().map(|fields| changed(&fields)).collect();
    let changed = Vec::from_iter(changed).join(" || ");
    let changed = if changed.len() > MAX_CONDITION { "true".to_owned() } else { changed };
    let whole = hook("freeze", &Vec::from_iter(resources.iter().map(String::as_str)), changed);
    let mut hooks = vec![Hook { objects: spec.target.object_selector.clone(), ..whole }];
    if policy.replicas.is_some() {
        hooks.push(hook(
            "freeze-scale",
            &[&format!("{}/scale", kind.plural)],
            "object.?spec != oldObject.?spec".to_owned(),
        ));
    }
    hooks
}

/// Cannot fail, whatever is on the way to the field: a failure would refuse the request.
fn changed(fields: &[&str]) -> String {
    let descend = |field: &&str| {
        format!(".map(it, type(it) == map && {0} in it ? it[{0}] : dyn(null))", literal(*field))
    };
    let path: String = fields.iter().take(COMPARED_LEVELS).map(descend).collect();
    let differs = format!("[dyn(object)]{path} != [dyn(oldObject)]{path}");
    if fields != ["metadata", "labels", LABEL] {
        return differs;
    }
    // Protection can be added while the guard is down, too.
    let [old, new] = ["oldObject", "object"].map(label_of);
    format!("({differs} && {new} != 'Always' && !({new} == 'Cascading' && {old} != 'Always'))")
}
