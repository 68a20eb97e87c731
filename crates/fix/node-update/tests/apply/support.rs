use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use stanchion_machine_config::MachineConfigSpec;
use stanchion_machine_config::protocol::{Order, Report};
use stanchion_machine_config::rollout::{Drain, State};
use stanchion_node_update::{Progress, Settings, Updater};
use stanchion_testkit::{differences, repository, tree};
use tempfile::TempDir;

pub type Tree = BTreeMap<String, String>;

pub struct Node {
    _scratch: TempDir,
    pub settings: Settings,
    pub order: Order,
}

pub fn file(path: &str, text: &str) -> Value {
    let escaped: String = text.bytes().map(|byte| format!("%{byte:02x}")).collect();
    json!({"path": path, "mode": 0o640, "contents": {"source": format!("data:,{escaped}")}})
}

pub fn config(files: Value, units: Value) -> MachineConfigSpec {
    let config =
        json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}, "systemd": {"units": units}});
    MachineConfigSpec { config, ..MachineConfigSpec::default() }
}

pub fn files(list: &[(&str, &str)]) -> MachineConfigSpec {
    config(list.iter().map(|(path, text)| file(path, text)).collect(), Value::Null)
}

impl Node {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().join("root");
        let manager = format!("'{}' '{}'", repository("tools/cluster/test-node").display(), root.display());
        let settings = Settings {
            root,
            live: false,
            reboot_command: Some(format!("{manager} reboot")),
            health_command: Some(format!("{manager} health")),
            unit_command: Some(manager),
            health_timeout: Duration::ZERO,
        };
        let node = Self { _scratch: scratch, settings, order: Order { ready: true, ..Order::default() } };
        let basics =
            [("/proc/sys/kernel/random/boot_id", "first"), ("/run/test-node.log", ""), ("/var/lib/a", "")];
        basics.iter().chain(files).for_each(|(path, text)| node.write(path, text));
        node
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.settings.root.join(path.trim_start_matches('/'))
    }

    /// A text that begins with an arrow makes a link.
    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        match text.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, self.path(path)).unwrap(),
            None => fs::write(self.path(path), text).unwrap(),
        }
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn tree(&self) -> Tree {
        tree(&self.settings.root)
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &Tree) {
        assert_eq!(differences(&self.tree(), expected), [""; 0]);
    }

    /// What its service manager was told since the last call.
    pub fn commands(&self) -> String {
        let log = self.read("/run/test-node.log");
        self.write("/run/test-node.log", "");
        log.trim().replace('\n', ", ")
    }

    pub fn updater(&self) -> Updater {
        Updater::new(self.settings.clone()).unwrap()
    }

    pub fn start(&mut self) {
        self.order.slot += 1;
        (self.order.desired, self.order.state) = (format!("config-{}", self.order.slot), State::Working);
    }

    pub fn step(&mut self, updater: &mut Updater, config: &MachineConfigSpec) -> Progress {
        let before = self.tree();
        let progress = updater.step(Some(&self.order), Some(config));
        if progress.report.wants_drain && self.order.drain != Drain::Done {
            self.assert_is(&before);
        }
        self.order.state = progress.report.state;
        self.order.drain = if progress.report.wants_drain { Drain::Done } else { Drain::NotWanted };
        progress
    }

    /// Starts an update, and returns the agent once it has rebooted into the config.
    pub fn reboot_into(&mut self, config: &MachineConfigSpec) -> Updater {
        let mut updater = self.updater();
        self.start();
        self.step(&mut updater, config);
        assert!(self.step(&mut updater, config).wants_reboot);
        updater.reboot();
        updater
    }

    pub fn finish(&mut self, config: &MachineConfigSpec) -> Report {
        let mut updater = self.updater();
        for _ in 0..20 {
            let progress = self.step(&mut updater, config);
            if progress.wants_reboot {
                updater.reboot();
            } else if !self.order.state.is_in_progress() {
                return progress.report;
            }
        }
        panic!("the update never ends");
    }

    pub fn attempt(&mut self, config: &MachineConfigSpec) -> Report {
        self.start();
        self.finish(config)
    }

    #[track_caller]
    pub fn apply(&mut self, config: &MachineConfigSpec) {
        let report = self.attempt(config);
        assert_eq!((report.state, &report.current), (State::Done, &self.order.desired), "{}", report.reason);
    }

    /// Asserts that the config ends in `state`, for the reason given, with the node as it was.
    #[track_caller]
    pub fn fails(&mut self, config: &MachineConfigSpec, state: State, reason: &str) -> Report {
        let before = self.tree();
        let report = self.attempt(config);
        assert!(report.state == state && report.reason.contains(reason), "{report:?}");
        self.assert_is(&before);
        report
    }
}
