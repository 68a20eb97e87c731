//! Protected objects, and someone who keeps trying to delete them.

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use stanchion_testkit::{run, wait_until};

use crate::support::*;

const NAME: &str = "kept";
/// The namespace has no label, and is protected for what it holds.
const PATHS: [&str; 2] = ["namespaces/kept/configmaps/kept", "namespaces/kept"];
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

pub fn create(world: &World) {
    world.kubectl(&["create", "namespace", NAME]);
    world.kubectl(&["create", "configmap", NAME, "--namespace", NAME]);
    let label = "policy.kruise.io/delete-protection=Always";
    world.kubectl(&["label", "configmap", NAME, "--namespace", NAME, label]);
    wait_until("the API server knows what holds it", || {
        let hooks = world.get("validatingwebhookconfiguration/stanchion-guard");
        hooks["webhooks"].to_string().contains(NAME) || pause()
    });
    until_the_guard_answers(world);
}

pub fn until_the_guard_answers(world: &World) {
    wait_until("the guard refuses", || refusal(world).contains("denied the request") || pause());
}

/// What the API server says to a real attempt at the labelled object.
pub fn refusal(world: &World) -> String {
    run(world.command("kubectl").args(["delete", "configmap", NAME, "--namespace", NAME])).exits(1).stderr
}

pub fn assert_intact(world: &World) {
    let fields = "-ojsonpath={.items[*].metadata['name','deletionTimestamp']}";
    let found = world.kubectl(&["get", "--namespace", NAME, "namespace/kept", "configmap/kept", fields]);
    assert_eq!(found, "kept kept");
}

/// Deletes each object in turn, for real, until it is stopped or dropped.
pub struct Deleter {
    stop: mpsc::Sender<()>,
    codes: JoinHandle<Vec<u16>>,
}

impl Deleter {
    pub fn start(world: &World) -> Self {
        let server = world.kubectl(&["config", "view", "-ojsonpath={.clusters[0].cluster.server}"]);
        let mut attempts = PATHS.map(|path| {
            let mut curl = world.command("curl");
            curl.current_dir(world.path("pki")).args(["--silent", "--noproxy", "*", "--max-time", "30"]);
            curl.args(["--cacert", "ca.crt", "--cert", "admin.crt", "--key", "admin.key", "-XDELETE"]);
            curl.args(["--output", "/dev/null", "--write-out", "%{http_code}"]);
            curl.arg(format!("{server}/api/v1/{path}"));
            curl
        });
        let (stop, stopped) = mpsc::channel();
        let codes = std::thread::spawn(move || {
            let mut codes = Vec::new();
            loop {
                codes.extend(attempts.iter_mut().map(status_code));
                if stopped.recv_timeout(BETWEEN_ATTEMPTS) != Err(RecvTimeoutError::Timeout) {
                    return codes;
                }
            }
        });
        Self { stop, codes }
    }

    /// How many attempts the API server refused. None may have succeeded.
    pub fn stop(self) -> usize {
        drop(self.stop);
        let mut codes = self.codes.join().unwrap();
        codes.retain(|&code| code != 0);
        assert!(!codes.is_empty() && codes.iter().all(|&code| code >= 400 && code != 404), "{codes:?}");
        codes.len()
    }
}

/// Zero if there is no answer.
fn status_code(curl: &mut Command) -> u16 {
    run(curl).stdout.parse().unwrap_or(0)
}
