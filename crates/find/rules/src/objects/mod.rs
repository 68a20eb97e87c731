//! CEL rules over Kubernetes objects.
//!
//! A scan reads each list once. Those that rules name as inputs are held; all others pass through,
//! an object at a time, so a cluster's size does not decide a scan's memory.

mod compiled;
mod control_plane;
mod embedded;
mod example;
mod field;
mod inputs;
mod judge;
mod pod;
mod source;
mod workload;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use self::compiled::Subjects;
pub use self::compiled::{Compiled, Values};
pub use self::example::example_objects;
use self::inputs::Held;
pub use self::judge::Checked;
use self::judge::Judge;
use self::pod::Pod;
pub use self::source::{Gap, Object, Resource, Source};
use self::workload::Owners;
use crate::{Exceptions, Rule, schema};

/// One outcome for each rule. Of a rule's failing objects, at most `kept` with an exception and as
/// many without are listed.
pub fn scan(
    rules: &[&Rule],
    values: &Values,
    source: &mut dyn Source,
    exceptions: &Exceptions,
    kept: usize,
) -> Vec<Checked> {
    let is_cluster = source.is_cluster();
    let mut judges: Vec<_> =
        rules.iter().map(|rule| Judge::new(rule, values, exceptions, is_cluster, kept)).collect();
    let held = Held::fetch(judges.iter().flat_map(Judge::inputs), source);
    judges.iter_mut().for_each(|judge| judge.begin(&held));

    let wanted: BTreeSet<_> = judges.iter().flat_map(Judge::subjects).cloned().collect();
    let wants_workloads = wanted.contains(&Subjects::Workloads);
    let mut lists = if wants_workloads { workload::resources() } else { Vec::new() };
    for list in wanted.iter().filter_map(Subjects::list) {
        if !lists.contains(&list) {
            lists.push(list);
        }
    }

    let mut owners = Owners::default();
    let mut offer = |judges: &mut [Judge], takers: &[(usize, Subjects)], object: &Object| {
        let placed = owners.place(object);
        let usual = [Pod::usual(object)];
        let is_custom = object.flaw.is_none()
            && schema::kind(object.value().text_at(&["apiVersion"]), object.kind()).is_none();
        let embedded = LazyCell::new(|| if is_custom { embedded::pods(object) } else { Vec::new() });
        for (judge, subjects) in takers {
            let judge = &mut judges[*judge];
            match subjects {
                Subjects::Workloads if placed.is_history => {}
                Subjects::Workloads if is_custom => judge.check(object, &embedded, placed.owner.as_ref()),
                Subjects::Workloads => judge.check(object, &usual, placed.owner.as_ref()),
                Subjects::Component(name) => {
                    if let Some(view) = control_plane::view(object, name) {
                        judge.check(&view, &[Pod::usual(&view)], None);
                    }
                }
                _ if judge.has_pod_fields() && !embedded.is_empty() => judge.check(object, &embedded, None),
                _ => judge.check(object, &usual, None),
            }
        }
    };
    let takers_of = |judges: &[Judge], takes: &dyn Fn(&Subjects) -> bool| -> Vec<_> {
        let taken =
            |judge: &Judge| judge.subjects().iter().filter(|it| takes(it)).cloned().collect::<Vec<_>>();
        judges
            .iter()
            .enumerate()
            .flat_map(|(at, judge)| taken(judge).into_iter().map(move |it| (at, it)))
            .collect()
    };
    let note = |judges: &mut [Judge], takers: &[(usize, Subjects)], outcome: Result<(), Gap>| {
        takers.iter().zip(std::iter::repeat(outcome)).for_each(|((at, _), it)| judges[*at].note(it));
    };

    if wants_workloads {
        let takers = takers_of(&judges, &|it| *it == Subjects::Workloads);
        source.each_custom_object(&mut |object| offer(&mut judges, &takers, object));
    }
    for list in &lists {
        let has_workloads = workload::resources().contains(list);
        let takes =
            |it: &Subjects| it.list().as_ref() == Some(list) || has_workloads && *it == Subjects::Workloads;
        let takers = takers_of(&judges, &takes);
        let outcome = held.each(list, source, &mut |object| offer(&mut judges, &takers, object));
        note(&mut judges, &takers, outcome);
    }
    if wanted.contains(&Subjects::Kubelets) {
        let takers = takers_of(&judges, &|it| *it == Subjects::Kubelets);
        let outcome = source.each_kubelet(&mut |object| offer(&mut judges, &takers, object));
        note(&mut judges, &takers, outcome);
    }
    judges.into_iter().map(Judge::conclude).collect()
}
