//! Certificates and tokens that have really expired.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use stanchion_testkit::{run, wait_until};

use super::cluster::{HOME, WORKER};
use super::protected;
use super::round::{Recovery, Stage};
use super::trial::Trial;
use crate::support::*;

/// The shortest life that the API server grants, and the minute for which it then forgives.
const TOKEN_LIFE: Duration = Duration::from_secs(11 * 60 + 5);

/// Asked for when the trial starts, so that they age during the other faults.
pub struct Tokens {
    operator: String,
    agent: String,
    requested: Instant,
}

impl Tokens {
    pub fn request(world: &World) -> Self {
        let token = |more: &[&str]| world.kubectl(&[&["create", "token", "--duration=10m"], more].concat());
        let bound =
            ["--audience=stanchion-operator", "--bound-object-kind=Node", "--bound-object-name", WORKER];
        Self {
            operator: token(&["stanchion-operator"]),
            agent: token(&[&["stanchion-agent"], &bound[..]].concat()),
            requested: Instant::now(),
        }
    }
}

/// As if the kubelets had failed to renew first an agent's token and then the operator's.
pub fn expire_tokens(trial: &mut Trial) -> Recovery {
    std::thread::sleep(TOKEN_LIFE.saturating_sub(trial.tokens.requested.elapsed()));
    let expired = [trial.tokens.agent.clone(), trial.tokens.operator.clone()];
    let round = trial.begin(Stage::Checking);
    let world = round.world;
    let mut renewals = Vec::new();
    for ((component, node, volume, complaint), token) in [
        ("agent", WORKER, "token", "the token has expired"),
        ("operator", HOME, "kube-api-access-*", "waiting for the API server: Unauthorized"),
    ]
    .into_iter()
    .zip(expired)
    {
        let pod = world.pod(component, node);
        let file = format!("$(echo /var/lib/kubelet/pods/{}/volumes/*projected/{volume}/token)", pod.uid());
        let put = |token: &str| format!("printf {} >{file}", token.trim());
        renewals.push((node, put(&world.shell(node, &format!("cat {file}")))));
        // The kubelet mends the file now and then.
        let logs = format!("/var/log/pods/*_{}/*/*.log", pod.uid());
        world.until_on(node, &format!("{}; grep -q '{complaint}' {logs}", put(&token)));
    }
    round.end(|| renewals.iter().for_each(|(node, renewal)| drop(world.shell(node, renewal))))
}

/// Stanchion never serves a certificate of its own that has expired, so these are first put in place as
/// somebody else's. The fault ends when they are marked as its own, as after a year with the power off.
pub fn expire_certificates(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    let world = round.world;
    let mut states = Vec::new();
    for component in ["operator", "guard"] {
        let secret = format!("secret/stanchion-{component}-tls");
        let names = [format!("stanchion-{component}"), format!("stanchion-{component}.{NAMESPACE}.svc")];
        let [ca, certificate, key] = expired_certificate(world, &names);
        let files = json!({"ca.crt": ca, "tls.crt": certificate, "tls.key": key});
        world.patch(&secret, json!({"data": {"rotation.json": null}, "stringData": files}));
        let current = json!({"ca": ca, "certificate": certificate, "key": key, "names": names, "issued": 1, "expires": 2});
        states.push((secret, json!({"version": 1, "stage": "steady", "current": current}).to_string()));
    }

    // Only a new connection looks at a certificate.
    let ca = std::fs::read_to_string(world.path("pki/ca.crt")).unwrap();
    world.until("configmap/stanchion-operator", |map| map["data"]["ca.crt"] == ca);
    let agent = world.pod("agent", WORKER);
    world.signal_pod(&agent, "SIGKILL");
    world.until_logged(&agent, "certificate expired");
    wait_until("the API server turns the guard down", || {
        protected::refusal(world).contains("certificate has expired") || pause()
    });
    round.end(|| {
        for (secret, state) in states {
            world.patch(&secret, json!({"stringData": {"rotation.json": state}}));
        }
    })
}

/// The CA, the certificate and its key. It ends in the second in which it begins.
fn expired_certificate(world: &World, [short, long]: &[String; 2]) -> [String; 3] {
    let script = format!(
        "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout expired.key -subj /CN=expired \
            -addext subjectAltName=DNS:{short},DNS:{long} |
        openssl x509 -req -CA ca.crt -CAkey ca.key -days 0 -copy_extensions copy -out expired.crt"
    );
    run(Command::new("sh").args(["-ec", &script]).current_dir(world.path("pki"))).ok();
    ["ca.crt", "expired.crt", "expired.key"]
        .map(|file| std::fs::read_to_string(world.path("pki").join(file)).unwrap())
}
