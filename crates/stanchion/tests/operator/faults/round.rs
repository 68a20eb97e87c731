//! What surrounds every fault: a scan, an update and a pause that are held open, and the check of how they end.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use super::cluster::{HOME, WORKER};
use super::protected::{self, Deleter};
use super::trial::{HELD, SCAN, Trial};
use crate::support::*;

/// Where the update of [`WORKER`], which is cordoned and drained, stands when the fault comes.
pub enum Stage {
    /// The files are written, and the journal does not say so yet.
    Writing,
    /// It has rebooted, and waits to be healthy.
    Checking,
    /// The fault itself holds it up, and the pool says this.
    Stuck(&'static str),
}

/// The times are from when the cause is gone and the holds are lifted.
pub struct Recovery {
    pub scan: Duration,
    pub rollout: Duration,
    pub refusals: usize,
}

pub struct Round<'a> {
    pub world: &'a World,
    /// The run of the scan that must end it.
    pub index: i64,
    /// How many reboots the agents must have asked for by its end, since the trial began.
    pub reboots: usize,
    number: u32,
    deleter: Deleter,
}

/// The folder of a round's file that calls for a reboot.
pub fn folder(number: u32) -> String {
    format!("/etc/trial-{number}")
}

fn files(number: u32) -> [String; 2] {
    [format!("{}/setting", folder(number)), format!("/etc/ssh/sshd_config.d/trial-{number}.conf")]
}

impl Trial {
    pub fn begin(&mut self, stage: Stage) -> Round<'_> {
        self.rounds += 1;
        let (world, number) = (&self.world, self.rounds);
        let reboots = world.reboots().len() + 1;
        hold_an_update_and_a_pause(world, number, stage);

        // Each round turns every verdict over, so that no old result can pass for a new one.
        let pam = if number.is_multiple_of(2) { "" } else { NULLOK };
        for node in [HOME, WORKER] {
            let login = if node == locked_node(number) { "no" } else { "yes" };
            world.shell(
                node,
                &format!("printf '{pam}' >/{PAM}; echo PermitRootLogin {login} >/etc/ssh/effective"),
            );
        }
        world.shell(WORKER, "echo / >/run/hold-scan");
        let index = world.ask_rescan(SCAN);
        world.until_on(WORKER, "test -e /run/held-scan");

        assert_eq!(world.get(&format!("scan/{SCAN}"))["status"]["phase"], "RUNNING");
        assert!(has_our_cordon(&world.get(&format!("node/{WORKER}"))));
        assert!(is_paused(&world.get("mcp/master")) && has_our_pause(&world.get("mcp/master")));
        Round { world, index, reboots, number, deleter: Deleter::start(world) }
    }
}

/// The node on which root may not log in.
fn locked_node(number: u32) -> &'static str {
    if number.is_multiple_of(2) { HOME } else { WORKER }
}

fn hold_an_update_and_a_pause(world: &World, number: u32, stage: Stage) {
    let [setting, sshd] = files(number);
    // With that file in place already, the operator's node needs only a reload.
    world.shell(HOME, &format!("umask 022; mkdir {}; printf new >{setting}", folder(number)));
    match stage {
        Stage::Writing => drop(world.shell(WORKER, &format!("echo {sshd} >/run/hold-write"))),
        Stage::Checking => drop(world.shell(WORKER, ": >/etc/unhealthy")),
        Stage::Stuck(_) => {}
    }
    // A paused pool starts no node, so the pause that is held is that of another pool.
    world.kubectl(&["label", "mcp/master", &format!("{HELD}=")]);
    let (mut fix, mut for_masters) = (file_fix(&setting, "new"), file_fix(&sshd, "new"));
    let list = "/spec/config/storage/files";
    let second = for_masters.pointer(list).unwrap()[0].clone();
    fix.pointer_mut(list).unwrap().as_array_mut().unwrap().push(second);
    for_masters["metadata"]["labels"]["machineconfiguration.openshift.io/role"] = "master".into();
    world.remediation(&format!("worker-{number}"), fix, json!({}));
    world.remediation(&format!("master-{number}"), for_masters, json!({}));

    let until_the_pool_says = |words: &str| {
        world.until("mcp/worker", |pool| text(&condition(pool, "Updating")["message"]).contains(words));
    };
    match stage {
        Stage::Writing => world.until_on(WORKER, "test -e /run/held-write"),
        Stage::Checking => until_the_pool_says("/etc/unhealthy exists"),
        Stage::Stuck(words) => until_the_pool_says(words),
    }
}

fn has_our_cordon(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
        && node["metadata"]["annotations"]["stanchion.dev/cordoned"] == "true"
}

fn has_our_pause(pool: &Value) -> bool {
    !pool["metadata"]["annotations"][PAUSE].is_null()
}

impl Round<'_> {
    pub fn release_the_scan(&self) {
        self.world.until_on(WORKER, "rm -f /run/hold-scan /run/held-scan");
    }

    /// Call it while the fault lasts. `heal` takes its cause away.
    pub fn end(self, heal: impl FnOnce()) -> Recovery {
        let world = self.world;
        protected::refusal(world);
        world.shell(HOME, &format!("test ! -e {}", files(self.number)[1]));
        heal();
        let healed = Instant::now();
        self.release_the_scan();
        // The node may be rebooting already.
        world.until_on(WORKER, "rm -f /run/hold-write /run/held-write /etc/unhealthy");
        world.kubectl(&["label", "mcp/master", &format!("{HELD}-")]);

        let (scan, rollout) = self.until_recovered(healed);
        world.until_all_pods_are_ready();
        protected::until_the_guard_answers(world);
        self.check_the_verdicts();
        let status = world.get(&format!("scan/{SCAN}"));
        assert_eq!(condition(&status, "RawResultsKept")["status"], "True", "{status}");
        self.check_the_nodes();
        let refusals = self.deleter.stop();
        protected::assert_intact(world);
        Recovery { scan, rollout, refusals }
    }

    fn until_recovered(&self, healed: Instant) -> (Duration, Duration) {
        let (scan, fix) = (format!("scan/{SCAN}"), format!("rems/worker-{}", self.number));
        let (mut scanned, mut rolled_out, mut said) = (None, None, String::new());
        let mut has_recovered = || {
            let seen = self.world.kubectl(&["get", &scan, &fix, "mcp/worker", "mcp/master", "-ojson"]);
            let seen: Value = serde_json::from_str(&seen).unwrap();
            let [scan, fix, worker, master] = [0, 1, 2, 3].map(|at| &seen["items"][at]);
            assert_ne!(condition(worker, "Degraded")["status"], "True", "{}", worker["status"]);
            let says = format!("{} {}", scan["status"]["warnings"], condition(worker, "Updating")["message"]);
            if says != said {
                eprintln!("  after {} s: {says}", healed.elapsed().as_secs());
                said = says;
            }
            if scan["status"]["phase"] == "DONE" && scan["status"]["currentIndex"] == self.index {
                scanned.get_or_insert(healed.elapsed());
            }
            let is_free = |pool: &Value| !is_paused(pool) && !has_our_pause(pool);
            if condition(fix, "RolledOut")["status"] == "True" && is_free(worker) && is_free(master) {
                rolled_out.get_or_insert(healed.elapsed());
            }
            (scanned.is_some() && rolled_out.is_some()) || pause()
        };
        // Each reboot has the limit of a wait to itself.
        for count in self.world.reboots().len() + 1..=self.reboots {
            wait_until("the node reboots", || has_recovered() || self.world.reboots().len() >= count);
        }
        wait_until("the scan and the rollout have ended, and no pool is paused", has_recovered);
        scanned.zip(rolled_out).unwrap()
    }

    pub fn check_the_verdicts(&self) {
        let (world, number) = (self.world, self.number);
        let verdict = |passes| if passes { "PASS" } else { "FAIL" };
        let logins = [HOME, WORKER].map(|node| format!("{node}:{}", verdict(node == locked_node(number))));
        let essence = |result: &Value| {
            json!([result["status"], result["metadata"]["annotations"][key("inconsistent-source")]])
        };
        let found: Vec<_> = world.list("ccr", "").iter().map(essence).collect();
        let passwords = json!([verdict(number.is_multiple_of(2)), null]);
        assert_eq!(found, [passwords, json!(["INCONSISTENT", logins.join(",")])]);

        let scan = world.get(&format!("scan/{SCAN}"));
        assert_eq!(scan["status"]["result"], "INCONSISTENT", "{scan}");
    }

    fn check_the_nodes(&self) {
        for name in [HOME, WORKER] {
            assert_eq!(self.world.shell(name, &format!("cat {}", files(self.number).join(" "))), "newnew");
            let node = self.world.get(&format!("node/{name}"));
            assert!(node["spec"]["unschedulable"].is_null(), "{name} is cordoned");
            assert!(node["metadata"]["annotations"]["stanchion.dev/cordoned"].is_null());
        }
        assert_eq!(self.world.reboots().len(), self.reboots);
    }
}
