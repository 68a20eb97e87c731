//! The webhooks of deletion protection. The conditions of those on one route exclude each other, so that
//! route judges a request once.
//!
//! What is labelled, or known to hold something that is, cannot be deleted without the guard's answer.
//! For the rest the guard is asked only if it is up, which covers the moment until a new label is known.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::hook::{BRIEF_SECONDS, Hook, Outage, SECONDS, list, rule};
use crate::cluster::{CLAIMS, Catalog};
use crate::protection::{BUILT_IN_CONTROLLERS, COPIES, DAEMON_SETS, Holders, INGRESS_GROUP, LABEL};
use crate::route;

const NOT_YET_DELETED: &str = "oldObject != null && !has(oldObject.metadata.deletionTimestamp)";
/// A volume goes with its claim whatever the policy.
const CASCADES: &str = "request.resource.resource == 'persistentvolumeclaims' || \
    !has(request.options) || dyn(request.options) == null || \
    !has(request.options.propagationPolicy) || request.options.propagationPolicy != 'Orphan'";

pub fn hooks(holders: &Holders, catalog: &Catalog) -> Vec<Hook> {
    let deletion = |conditions| Hook {
        path: route::DELETION.to_owned(),
        seconds: SECONDS,
        conditions,
        ..Hook::default()
    };
    let live = || ("not-yet-deleted", NOT_YET_DELETED.to_owned());
    let unlabelled = || ("not-protected-itself", format!("!({})", may_be_protected()));
    let delete = |group, resources: &[&str]| rule(&["DELETE"], group, "*", resources);

    let protected = Hook {
        name: name("protected"),
        rules: vec![delete("*", &["*"])],
        objects: labelled("In", &["Always", "Cascading"]),
        ..deletion(vec![live(), ("may-be-protected", may_be_protected())])
    };
    let mut hooks = vec![protected, labels()];

    let containers = Hook {
        rules: vec![
            delete("", &["namespaces"]),
            delete("apiextensions.k8s.io", &["customresourcedefinitions"]),
        ],
        ..deletion(vec![live(), unlabelled()])
    };
    let keys = "[string(oldObject.metadata.name), '*']";
    hooks.extend(known_and_other("containers", containers.clone(), containers, keys, &holders.containers));

    // Only kinds that commonly own things are worth a call for each deletion. Pods are not among them.
    let third_party = catalog.kinds().filter(|kind| kind.is_third_party()).map(|kind| kind.group.as_str());
    let groups: BTreeSet<_> = third_party.chain(["apps", "batch"]).collect();
    let owners = deletion(vec![live(), unlabelled(), ("cascades", CASCADES.to_owned())]);
    let known_kinds =
        holders.owner_resources.iter().map(|resource| resource.split_once('.').unwrap_or((resource, "")));
    let known = Hook {
        rules: known_kinds.map(|(plural, group)| delete(group, &[plural])).collect(),
        ..owners.clone()
    };
    let other = Hook {
        rules: groups.iter().map(|group| delete(group, &["*"])).chain([delete("", &[CLAIMS])]).collect(),
        seconds: BRIEF_SECONDS,
        ..owners
    };
    let keys =
        namespaced_keys("oldObject.metadata.?namespace.orValue('')", "oldObject.metadata.?uid.orValue('')");
    hooks.extend(known_and_other("owners", known, other, &keys, &holders.owners));

    hooks.extend(replicas(holders, catalog));

    let rules = vec![rule(&["CREATE"], "", "*", &["pods/eviction"])];
    let known = Hook { path: route::EVICTION.to_owned(), seconds: SECONDS, rules, ..Hook::default() };
    let other = Hook { seconds: BRIEF_SECONDS, ..known.clone() };
    let keys = namespaced_keys("request.namespace", "request.name");
    hooks.extend(known_and_other("evictions", known, other, &keys, &holders.pods));
    hooks
}

/// For whatever runs replicas on behalf of a controller, as a Deployment's ReplicaSet does.
fn replicas(holders: &Holders, catalog: &Catalog) -> Vec<Hook> {
    const CONTROLLERS: &str = "oldObject.metadata.?ownerReferences.orValue([]).filter(owner, has(owner.controller) && owner.controller == true)";
    const NAMESPACE: &str = "string(oldObject.metadata.?namespace.orValue(''))";

    // Only the guard knows where a custom kind keeps its replicas.
    let custom_scaled =
        || catalog.kinds().filter(|kind| kind.group.contains('.') && kind.has_subresource("scale"));
    let always_asked = custom_scaled().map(|kind| kind.resource()).chain([DAEMON_SETS.to_owned()]).collect();
    let may_be_live = format!(
        "request.resource.resource + '.' + request.resource.group in {} || \
         has(oldObject.spec) && type(oldObject.spec) == map && has(oldObject.spec.replicas) && \
         type(oldObject.spec.replicas) == int && oldObject.spec.replicas > 0",
        list(&always_asked)
    );
    let by_another = format!(
        "!(request.userInfo.?username.orValue('') in {})",
        list(&BUILT_IN_CONTROLLERS.map(str::to_owned).into())
    );
    let custom = catalog.kinds().filter(|kind| kind.is_third_party()).chain(custom_scaled());
    let groups: BTreeSet<_> = custom.map(|kind| kind.group.as_str()).chain(["apps"]).collect();
    let rules = groups.iter().map(|group| rule(&["DELETE"], group, "*", &["*"]));
    let known = Hook {
        path: route::REPLICAS.to_owned(),
        seconds: SECONDS,
        rules: rules.chain([rule(&["DELETE"], "", "*", &["replicationcontrollers"])]).collect(),
        conditions: vec![
            ("not-yet-deleted", NOT_YET_DELETED.to_owned()),
            ("controlled", format!("size({CONTROLLERS}) > 0")),
            ("may-be-live", may_be_live),
            ("not-by-a-built-in-controller", by_another),
        ],
        ..Hook::default()
    };
    let other = Hook { seconds: BRIEF_SECONDS, ..known.clone() };
    // The controller is in the same namespace, or in none.
    let keys = format!(
        "({CONTROLLERS}.map(owner, {NAMESPACE} + '/' + string(owner.uid)) + \
         {CONTROLLERS}.map(owner, '/' + string(owner.uid)) + [{NAMESPACE} + '/*', '/*', '*'])"
    );
    known_and_other("replicas", known, other, &keys, &holders.controllers)
}

fn name(first: &str) -> String {
    format!("{first}{}", crate::WEBHOOK_SUFFIX)
}

/// `keys` is CEL for the entries of `listed` that would stand for the request's object.
fn known_and_other(
    what: &str,
    mut known: Hook,
    mut other: Hook,
    keys: &str,
    listed: &BTreeSet<String>,
) -> Vec<Hook> {
    (known.name, other.name, other.outage) = (name(what), name(&format!("other-{what}")), Outage::Pass);
    if listed.is_empty() {
        return vec![other];
    }
    let is_listed = format!("{keys}.exists(key, key in {})", list(listed));
    other.conditions.push(("not-listed", format!("!{is_listed}")));
    known.conditions.push(("listed", is_listed));
    vec![known, other]
}

fn namespaced_keys(namespace: &str, name: &str) -> String {
    format!("[string({namespace}) + '/' + string({name}), string({namespace}) + '/*', '*']")
}

/// Warns of a label that will not work. Pods that a controller makes have nobody to read it.
fn labels() -> Hook {
    let changed = format!("oldObject == null || {} != {}", label_of("object"), label_of("oldObject"));
    let by_hand =
        "oldObject != null || request.resource.resource != 'pods' || !has(object.metadata.ownerReferences)";
    Hook {
        name: name("labels"),
        path: route::LABEL.to_owned(),
        outage: Outage::Pass,
        seconds: BRIEF_SECONDS,
        rules: vec![rule(&["CREATE", "UPDATE"], "*", "*", &["*"])],
        objects: labelled("Exists", &[]),
        conditions: vec![
            ("label-set", format!("({changed}) && object.metadata.?labels[?'{LABEL}'].hasValue()")),
            ("not-a-controllers-pod", by_hand.to_owned()),
        ],
        ..Hook::default()
    }
}

pub(super) fn label_of(object: &str) -> String {
    format!("{object}.metadata.?labels[?'{LABEL}'].orValue('')")
}

/// False where the API server can tell by itself that `Cascading` has nothing to protect.
fn may_be_protected() -> String {
    let label = label_of("oldObject");
    format!(
        "{label} == 'Always' || {label} == 'Cascading' && (request.resource.resource == 'namespaces' || \
         request.resource.group.contains('.') && request.resource.group != '{INGRESS_GROUP}' || \
         oldObject.?spec.?replicas.orValue(0) > 0)"
    )
}

fn labelled(operator: &str, values: &[&str]) -> LabelSelector {
    let requirement = |key: &str, operator: &str, values: &[&str]| LabelSelectorRequirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values: (!values.is_empty()).then(|| values.iter().map(|&value| value.to_owned()).collect()),
    };
    let mut requirements = vec![requirement(LABEL, operator, values)];
    requirements.extend(COPIES.map(|(key, managers)| requirement(key, "NotIn", managers)));
    LabelSelector { match_expressions: Some(requirements), match_labels: None }
}
