use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use stanchion_testkit::{run, wait_until};
use tokio::net::TcpSocket;

use super::{Api, METRICS_TOKEN};

/// A replica, killed when dropped.
pub struct Guard {
    process: Child,
    log: PathBuf,
    pub port: u16,
    pub health: Api,
    scraper: Api,
}

/// Stays bound, without listening, until the tests end. The kernel then gives the port to nobody who
/// does not ask for it by number, and refuses connections while no guard listens there.
pub fn free_port() -> u16 {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    ManuallyDrop::new(socket).local_addr().unwrap().port()
}

impl Guard {
    /// Registers `url_port`, which is `port` unless something stands in front, or else its Service.
    pub fn start(kubeconfig: &Path, port: u16, url_port: Option<u16>, flags: &[&str]) -> Self {
        let health_port = free_port();
        let log = kubeconfig.with_file_name(format!("guard-{health_port}.log"));
        let process = Command::new(env!("CARGO_BIN_EXE_stanchion"))
            .args(["guard", "--listen", &format!("127.0.0.1:{port}")])
            .args(url_port.map(|port| format!("--url=https://127.0.0.1:{port}")))
            .args(["--health-listen", &format!("127.0.0.1:{health_port}")])
            .args(flags)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let health = Api::new(kube::Config::new(format!("http://127.0.0.1:{health_port}").parse().unwrap()));
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        config.accept_invalid_certs = true;
        let token = fs::read_to_string(kubeconfig.with_file_name(METRICS_TOKEN)).unwrap();
        let mut guard = Self { process, log, port, health, scraper: Api::new(config).with_token(&token) };
        wait_until("the guard is ready", || {
            assert_eq!(guard.process.try_wait().unwrap(), None);
            guard.is_ready()
        });
        guard
    }

    pub fn is_ready(&self) -> bool {
        self.health.get("/readyz").is_ok()
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())])).ok();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn metric(&self, series: &str) -> Option<u64> {
        let reply = self.scraper.get("/metrics");
        assert!(reply.is_ok(), "{} {}", reply.code, reply.text);
        reply.text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    /// Talks to the guard itself. `identity` is a client certificate and its key.
    pub fn direct(&self, ca: &Path, identity: Option<[PathBuf; 2]>) -> Api {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{}", self.port).parse().unwrap());
        config.root_cert_file = Some(ca.to_owned());
        if let Some([certificate, key]) = identity.map(|files| files.map(|file| file.display().to_string())) {
            (config.auth_info.client_certificate, config.auth_info.client_key) =
                (Some(certificate), Some(key));
        }
        Api::new(config)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the guard's log:\n{}", self.log());
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
