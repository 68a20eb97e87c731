use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use stanchion_testkit::run;

/// Killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let log = || File::options().create(true).append(true).open(log).expect("a log file");
        Self(command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn().expect("a program that starts"))
    }

    pub fn signal(&self, name: &str) {
        signal(&self.0.id().to_string(), name);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(pid: &str, name: &str) {
    run(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, pid])).ok();
}

/// On loopback, and from below the ephemeral range, where no outgoing connection will take it.
pub fn free_address() -> String {
    use std::hash::BuildHasher;
    let random = || format!("127.0.0.1:{}", 10_000 + std::hash::RandomState::new().hash_one(()) % 9_000);
    std::iter::repeat_with(random).find(|address| TcpListener::bind(address).is_ok()).expect("a free port")
}
