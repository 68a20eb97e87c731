//! The webhooks of frozen fields. Their conditions skip requests that cannot violate a rule, so that an
//! outage of the guard blocks as little as possible.

use itertools::Itertools;
use stanchion_policy::freeze::{Action, policies};
use stanchion_policy::install;
use stanchion_policy::protection::LABEL;

use super::deletion::label_of;
use super::hook::{Hook, literal, rule};
use crate::freeze::Policy;
use crate::{api_service, route};

/// Subresources whose updates carry the whole object.
const WHOLE_SUBRESOURCES: [&str; 4] = ["status", "resize", "ephemeralcontainers", "finalize"];

/// Conditions must be short, because all policies share one object in etcd. Comparing less only sends the
/// guard more reviews.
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
    let name = "agentclusterinstallvalidators.admission.agentinstall.openshift.io".to_owned();
    let rules = vec![rule(&["CREATE", "UPDATE"], install::GROUP, install::VERSION, &[install::PLURAL])];
    let conditions = vec![("not-only-removing-finalizers", format!("!({releases})"))];
    Hook::new(name, api_service::PATH, rules, conditions)
}

/// The webhook that validates FreezePolicies themselves.
pub fn policies_hook() -> Hook {
    let kind = policies();
    let rules = vec![rule(&["CREATE", "UPDATE"], &kind.group, kind.version(), &[&kind.plural])];
    let conditions = vec![("spec-changed", "oldObject == null || object.spec != oldObject.spec".to_owned())];
    Hook::new(format!("freezepolicies{}", crate::WEBHOOK_SUFFIX), route::POLICY, rules, conditions)
}

/// The name of the policy that the webhook with this name enforces.
pub fn policy_of(webhook: &str) -> Option<&str> {
    [".freeze.stanchion.dev", ".freeze-scale.stanchion.dev"].iter().find_map(|end| webhook.strip_suffix(end))
}

/// The webhooks that enforce one policy. They skip objects in `own_namespace` whose names start with
/// `own_name`, so that the guard can be repaired while it is down.
pub fn policy_hooks(policy: &Policy, own_namespace: &str, own_name: &str) -> Vec<Hook> {
    let (kind, spec) = (&policy.kind, &policy.rules.spec);
    let own = format!(
        "oldObject.metadata.?namespace.orValue('') == {} && oldObject.metadata.name.startsWith({})",
        literal(own_namespace),
        literal(own_name)
    );
    let exempt = format!(
        "request.userInfo.?username.orValue('') in {} || request.userInfo.?groups.orValue([]).exists(it, it in {})",
        literal(&spec.exempt.users),
        literal(&spec.exempt.groups)
    );
    let hook = |suffix: &str, resources: &[&str], changed: String| {
        let name = format!("{}.{suffix}.stanchion.dev", policy.name);
        let rules = vec![rule(&["UPDATE"], &kind.group, kind.version(), resources)];
        let conditions = vec![
            ("not-the-guard", format!("!({own})")),
            ("not-exempt", format!("!({exempt})")),
            ("changed", changed),
        ];
        let hook = Hook::new(name, &[route::FREEZE, &policy.name].concat(), rules, conditions);
        let hook = if spec.action == Action::Warn { hook.fail_open() } else { hook };
        Hook { namespaces: spec.target.namespace_selector.clone(), ..hook }
    };

    let subresources = WHOLE_SUBRESOURCES.iter().filter(|name| kind.has_subresource(name));
    let resources: Vec<_> =
        subresources.map(|name| format!("{}/{name}", kind.plural)).chain([kind.plural.clone()]).collect();
    let changed =
        policy.rules.watched_fields().map(|fields| field_changed(&fields)).sorted().dedup().join(" || ");
    let changed = if changed.len() > MAX_CONDITION { "true".to_owned() } else { changed };
    let whole = hook("freeze", &Vec::from_iter(resources.iter().map(String::as_str)), changed);
    let mut hooks = vec![Hook { objects: spec.target.object_selector.clone(), ..whole }];
    if policy.replicas.is_some() {
        let changed = "object.?spec != oldObject.?spec".to_owned();
        hooks.push(hook("freeze-scale", &[&format!("{}/scale", kind.plural)], changed));
    }
    hooks
}

/// CEL for whether a field changed. It checks each step's type, because an error would refuse the request.
fn field_changed(fields: &[&str]) -> String {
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
