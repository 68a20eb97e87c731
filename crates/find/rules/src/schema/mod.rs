//! Kubernetes' own kinds, and the names and types of their fields.

mod validate;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

pub(crate) use self::validate::{Strictness, Violation, first_violation};
use crate::spelling::{resembles_group, typo_distance};

pub(crate) const POD_SPEC: &str = "core.v1.PodSpec";
pub(crate) const CONTAINER: &str = "core.v1.Container";

/// kubectl's abbreviations, which the API server does not accept in a path, each as `SHORT=PLURAL`.
const SHORT_NAMES: &str = "cj=cronjobs cm=configmaps crd=customresourcedefinitions \
    crds=customresourcedefinitions deploy=deployments ds=daemonsets ep=endpoints \
    hpa=horizontalpodautoscalers ing=ingresses limits=limitranges netpol=networkpolicies no=nodes \
    ns=namespaces pdb=poddisruptionbudgets pv=persistentvolumes pvc=persistentvolumeclaims \
    quota=resourcequotas rs=replicasets sa=serviceaccounts sc=storageclasses sts=statefulsets svc=services";

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub group: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub type_name: &'static str,
}

type Fields = BTreeMap<&'static str, &'static str>;

#[derive(Default)]
struct Schema {
    /// By group. A kind's stable versions come before its others.
    kinds: BTreeMap<&'static str, Vec<Kind>>,
    /// A field's type is a scalar's or another type's name, after `[]` for a list and `{}` for a map.
    types: HashMap<&'static str, Fields>,
    field_names: HashSet<&'static str>,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for line in include_str!("kubernetes.txt").lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["kind", api_version, name, plural, type_name] => {
                let group = group_of(api_version);
                let kind = Kind { api_version, group, name, plural, type_name };
                schema.kinds.entry(group).or_default().push(kind);
            }
            ["type", name, ref fields @ ..] => {
                let fields: Fields =
                    fields.iter().copied().filter_map(|field| field.split_once(':')).collect();
                schema.field_names.extend(fields.keys());
                schema.types.insert(name, fields);
            }
            _ => {}
        }
    }
    schema
});

/// Returns the API group of an `apiVersion`, which is empty for the core group.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

fn kinds_in(group: &str) -> &'static [Kind] {
    SCHEMA.kinds.get(group).map_or(&[], Vec::as_slice)
}

/// Finds the built-in kind of that name in any letter case, in that version or else in its stable one.
pub(crate) fn kind(api_version: &str, name: &str) -> Option<Kind> {
    let versions = kinds_in(group_of(api_version)).iter().filter(|kind| kind.name.eq_ignore_ascii_case(name));
    versions.min_by_key(|kind| kind.api_version != api_version).copied()
}

pub(crate) fn has_resource(group: &str, plural: &str) -> bool {
    kinds_in(group).iter().any(|kind| kind.plural == plural)
}

/// Guesses the built-in kind that was meant by a misspelt group, kind or plural.
pub(crate) fn intended_kind(group: &str, name: &str) -> Option<Kind> {
    // This group is retired, but old manifests and rules about them name it on purpose.
    if group == "extensions" {
        return None;
    }
    // A custom resource's group has a dot, and is none of Kubernetes' own.
    let cannot_be_custom = !group.contains('.') || !kinds_in(group).is_empty();
    let could_mean = |known: &str| {
        cannot_be_custom
            || resembles_group(group, known)
            || group.strip_suffix(".k8s.io").is_some_and(|start| known.split('.').next() == Some(start))
    };
    let name =
        SHORT_NAMES.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or(name);
    let candidates = SCHEMA.kinds.iter().filter(|(known, _)| could_mean(known)).flat_map(|(_, kinds)| kinds);
    let ranked = candidates.filter_map(|kind| {
        let edits =
            typo_distance(name, kind.plural).into_iter().chain(typo_distance(name, kind.name)).min()?;
        Some(((edits, kind.group != group), *kind))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, kind)| kind)
}

pub(crate) fn field_type(type_name: &str, field: &str) -> Option<&'static str> {
    SCHEMA.types.get(type_name)?.get(field).copied()
}
