//! The agent, killed at each step of an update and of a rollback.
//!
//! Every step ends in an `fsync`: one between writing a file and giving it its name, and one after each
//! rename or removal. strace sends SIGKILL at the first, then the second, and so on.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use stanchion_testkit::{differences, repository, run, tree, wait_until};

use super::*;

const SETTLED: &str = "True False False 1 1 1 0";

struct Bench {
    world: World,
    root: PathBuf,
}

#[test]
#[ignore = "needs a control plane and strace"]
fn a_killed_agent_leaves_the_old_config_or_the_new() {
    let world = World::start();
    world.signal("node-1", "KILL");
    world.signal("node-2", "KILL");
    world.kubectl(&["delete", "node/node-2"]);
    let bench = Bench { root: world.path("small"), world };
    let (old, new) = bench.prepare();

    let (mut ended_old, mut ended_new) = (0, 0);
    for point in 1.. {
        bench.copy("old", "small");
        let mut agent = bench.agent(true, Some(point));
        wait_until("the agent is killed or done", || {
            agent.0.try_wait().unwrap().is_some() || bench.is_done(&new.0)
        });
        if agent.0.try_wait().unwrap().is_none() {
            break;
        }
        if bench.journal()["change"]["phase"]["name"] == "writing" {
            bench.copy("small", "interrupted");
        }
        assert!(bench.restart_alone(None));
        let found = tree(&bench.root);
        assert!(found == old.1 || found == new.1, "after step {point}: {:?}", differences(&found, &old.1));
        if found == old.1 {
            ended_old += 1;
        } else {
            ended_new += 1;
            let _agent = bench.agent(true, None);
            wait_until("the update is finished", || bench.is_done(&new.0));
            assert_eq!(differences(&tree(&bench.root), &new.1), [""; 0]);
        }
    }

    // From the last instant of writing, where there is most to undo.
    let mut undoing = 0;
    loop {
        bench.copy("interrupted", "small");
        if bench.restart_alone(Some(undoing + 1)) {
            break;
        }
        undoing += 1;
        assert!(bench.restart_alone(None));
        assert_eq!(differences(&tree(&bench.root), &old.1), [""; 0], "after step {undoing} of the rollback");
    }
    println!(
        "killed at {ended_old} steps that ended old, {ended_new} that ended new, and {undoing} of a rollback"
    );
    assert!(ended_old >= 20 && ended_new >= 1 && undoing >= 10);
}

type Config = (String, std::collections::BTreeMap<String, String>);

impl Bench {
    /// Between the two configs a file changes, one is restored, one comes in a new folder, a unit is masked
    /// and a kernel argument is added. The node on the old one is kept as `old`.
    fn prepare(&self) -> (Config, Config) {
        for (path, text) in [
            ("etc/changed", "original"),
            ("etc/dropped", "original too"),
            ("etc/systemd/system/other.service", ""),
            ("boot/loader/entries/1.conf", "options ro\n"),
            ("proc/sys/kernel/random/boot_id", "first"),
            ("run/test-node.log", ""),
            ("var/lib/other", ""),
        ] {
            fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
            fs::write(self.root.join(path), text).unwrap();
        }
        let mut new = files(&[("/etc/changed", "new"), ("/etc/made/added", "added")]);
        new["config"]["systemd"] = json!({"units": [{"name": "a.service", "mask": true}]});
        new["kernelArguments"] = json!(["pti=on"]);

        let _agent = self.agent(true, None);
        let reach = |spec| {
            let name = self.world.configure("50-a", spec);
            self.world.pool_shows(SETTLED);
            (name, tree(&self.root))
        };
        let old = reach(files(&[("/etc/changed", "old"), ("/etc/dropped", "old too")]));
        self.copy("small", "old");
        (old, reach(new))
    }

    fn copy(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.world.path(to));
        run(Command::new("cp").arg("-a").args([from, to].map(|name| self.world.path(name)))).ok();
    }

    fn journal(&self) -> Value {
        serde_json::from_slice(&fs::read(self.root.join("var/lib/stanchion/pools/journal.json")).unwrap())
            .unwrap()
    }

    fn is_done(&self, config: &str) -> bool {
        let finished = self.journal()["finished"].take();
        finished[1] == config && {
            let node = self.world.get("node/node-1");
            let turn = text(&node["metadata"]["annotations"]["stanchion.dev/turn"]);
            annotation(&node, "state") == "Done" && turn.parse().ok() == finished[0].as_u64()
        }
    }

    fn agent(&self, with_operator: bool, killed_at: Option<u32>) -> Process {
        let mut command = Command::new(if killed_at.is_some() { "strace" } else { BINARY });
        if let Some(point) = killed_at {
            // With -D the process that starts here is the agent, and strace ends with it.
            command.args(["-D", "-f", "-o", "/dev/null", "-e", "trace=fsync", "-e"]);
            command.arg(format!("inject=fsync:signal=KILL:when={point}")).arg(BINARY);
        }
        let manager =
            format!("'{}' '{}'", repository("tools/cluster/test-node").display(), self.root.display());
        command.args(["agent", "--node=node-1", "--pools", "--root"]).arg(&self.root);
        command.args(["--unit-command", &manager, "--reboot-command", &format!("{manager} reboot")]);
        command.arg("--token-file").arg(self.world.path("node-1.token"));
        command.args(["--namespace", if with_operator { NAMESPACE } else { "default" }]);
        let path = std::env::var_os("PATH").unwrap();
        command
            .env_clear()
            .env("PATH", path)
            .env("KUBECONFIG", self.world.path("stanchion-agent.kubeconfig"));
        let log = self.world.path("logs/node-1.log");
        let _ = fs::remove_file(&log);
        Process::start(&mut command, &log)
    }

    /// Runs an agent that finds no operator, so all it can do is recover. Returns whether it survived that.
    fn restart_alone(&self, killed_at: Option<u32>) -> bool {
        let mut agent = self.agent(false, killed_at);
        let has_recovered =
            || fs::read_to_string(self.world.path("logs/node-1.log")).unwrap().contains("cannot follow");
        wait_until("the agent has recovered", || has_recovered() || agent.0.try_wait().unwrap().is_some());
        has_recovered()
    }
}
