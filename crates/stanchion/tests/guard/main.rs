//! `stanchion guard` behind a real API server, under the rights in deploy/guard and no others.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cluster_install;
mod counting;
mod freeze;
mod holders;
mod outage;
mod protocol;
mod replicas;
mod settings;
mod support;
mod workloads;

use std::thread;

use support::{Guard, World};

macro_rules! stories {
    ($($story:path),* $(,)?) => { [$((stringify!($story), $story as fn(&World, &Guard))),*] };
}

/// The stories share one cluster and one guard, and each keeps to its own namespaces and kinds.
#[test]
#[ignore = "needs a control plane"]
fn verdicts_through_the_api_server() {
    let stories = stories![
        counting::a_namespace_counts_pods_and_then_claims,
        counting::a_crd_counts_its_resources,
        counting::workloads_count_replicas,
        counting::any_kind_can_be_protected,
        counting::every_way_to_delete_is_judged,
        counting::labels_that_do_nothing_draw_warnings,
        holders::namespaces_and_crds_hold,
        holders::owners_hold_through_chains,
        holders::only_the_last_owner_holds,
        holders::a_volume_is_held_by_its_claim,
        workloads::a_live_replica_set_is_its_controllers_to_delete,
        workloads::a_custom_workloads_controller_is_recognised,
        holders::an_adoption_is_noticed,
        holders::evictions_are_deletions,
        holders::copied_labels_hold_nothing,
        holders::a_failed_search_refuses_until_waived,
        cluster_install::checks_come_in_order,
        cluster_install::an_api_service_reaches_the_guard,
        freeze::a_policy_freezes_a_custom_kind,
        freeze::a_policy_covers_scaling_of_selected_objects,
        freeze::a_frozen_protection_label_can_be_added,
        freeze::a_warning_policy_never_refuses,
        freeze::wrong_policies_are_refused,
        protocol::refusals_leave_a_trace_and_dry_runs_none,
        protocol::odd_reviews_get_quick_answers,
        protocol::metrics_need_a_login,
        protocol::a_stranger_learns_no_names_and_leaves_no_trace,
    ];
    let world = World::start();
    let guard = world.guard(&["--cert-name", "agentinstalladmission.default.svc"]);
    let mut failed = Vec::new();
    for some in stories.chunks(5) {
        thread::scope(|scope| {
            let start = |&(name, story): &(&'static str, fn(&World, &Guard))| {
                let (world, guard) = (&world, &guard);
                (
                    name,
                    thread::Builder::new()
                        .name(name.to_owned())
                        .spawn_scoped(scope, move || story(world, guard))
                        .unwrap(),
                )
            };
            let running: Vec<_> = some.iter().map(start).collect();
            failed.extend(
                running.into_iter().filter_map(|(name, story)| story.join().is_err().then_some(name)),
            );
        });
    }
    assert!(failed.is_empty(), "failed: {failed:#?}");
    // Alone, because it keeps the API server busy.
    holders::many_namespaces_are_judged_at_once(&world);
    assert!(!guard.log().contains("cannot write the webhook configuration"));
}
