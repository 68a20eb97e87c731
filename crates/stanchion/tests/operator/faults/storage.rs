//! Disks fill up. Each is a small tmpfs in a node's own mount namespace.

use super::cluster::{HOME, WORKER};
use super::round::{Recovery, Stage, folder};
use super::trial::{SCAN, Trial};
use crate::support::*;

const STORE: &str = "/var/lib/kubelet/raw-results";

fn fill(world: &World, node: &str, folder: &str) {
    assert_contains(
        &world.try_shell(node, &format!("cat /dev/zero >{folder}/filler")).stderr,
        "No space left",
    );
}

pub fn fill_the_result_store(trial: &mut Trial) -> Recovery {
    // Only a new container sees the mount.
    trial.world.shell(HOME, &format!("mount -t tmpfs -o size=8m,mode=777 tmpfs {STORE}"));
    trial.world.kubectl(&["delete", &trial.world.pod("operator", HOME).name()]);
    trial.world.until_all_pods_are_ready();

    let mut round = trial.begin(Stage::Checking);
    let world = round.world;
    fill(world, HOME, STORE);
    round.release_the_scan();
    let scan = world.done(SCAN, round.index);
    round.check_the_verdicts();
    assert_eq!(condition(&scan, "RawResultsKept")["reason"], "StoreFailed");
    assert_contains(text(&condition(&scan, "RawResultsKept")["message"]), "No space left");
    round.index += 1;
    let recovery = round.end(|| {
        world.shell(HOME, &format!("rm {STORE}/filler"));
        world.ask_rescan(SCAN);
    });
    world.fetch_raw(&[&format!("scan/{SCAN}")]).ok();
    recovery
}

pub fn fill_a_nodes_disk(trial: &mut Trial) -> Recovery {
    let folder = folder(trial.rounds + 1);
    trial.world.shell(WORKER, &format!("mkdir {folder}; mount -t tmpfs -o size=4k tmpfs {folder}"));
    fill(&trial.world, WORKER, &folder);
    let round = trial.begin(Stage::Stuck("trying again after: cannot write"));
    let world = round.world;
    // A file in the tmpfs would not outlive the reboot.
    round.end(|| drop(world.shell(WORKER, &format!("umount -l {folder}"))))
}
