//! Two replicas behind one address, under steady requests.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use serde_json::json;
use stanchion_testkit::wait_until;

use crate::protocol::sample;
use crate::support::{ALWAYS, Guard, Relay, SECRET, World, built_in, decoded, free_port, unique};

/// The API server and each replica must take a step within the overlap, on a busy machine too.
const FLAGS: &[&str] = &["--cert-overlap", "5s"];

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn rotation_and_restarts_lose_no_request() {
    let world = World::start();
    let (api, kubeconfig, ports) =
        (&world.api, world.guard_kubeconfig(world.api_port()), [free_port(), free_port()]);
    let service = Relay::start(&ports);
    let start = |port| Guard::start(&kubeconfig, port, Some(service.port), FLAGS);
    // Together, so that they race for the Secret and the configuration.
    let mut guards = thread::scope(|scope| {
        ports.map(|port| scope.spawn(move || start(port))).map(|thread| thread.join().unwrap())
    });
    world.await_guard();

    let namespace = world.namespace("");
    let protected = world.make(&built_in("Deployment"), &namespace, "Always");
    // Deleting it takes the guard's consent, so a lost request shows as a failure here too.
    let released = world.make(&world.widgets().with("replicas", 0), &namespace, "Cascading");
    let (done, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
    let certificate = || api.get(SECRET).body["data"]["tls.crt"].take();
    let await_rotation = |old: &serde_json::Value, guards: &[Guard]| {
        wait_until("the old CA is withdrawn", || {
            certificate() != *old && world.bundle().matches("BEGIN").count() == 1
        });
        assert_eq!(world.bundle(), decoded(&api.get(SECRET).ok()["data"]["ca.crt"]));
        for guard in guards {
            guard.direct(&world.write(&unique("ca"), &world.bundle()), None).post("/ping", &sample()).ok();
        }
    };

    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let _done = SetOnDrop(&done);
                while !done.load(Relaxed) {
                    api.delete(&protected).forbidden(ALWAYS, "");
                    api.try_delete(&released).ok();
                    rounds.fetch_add(1, Relaxed);
                }
            });
        }
        let _done = SetOnDrop(&done);

        let old = certificate();
        api.patch(SECRET, &json!({"metadata": {"annotations": {"stanchion.dev/rotate": "now"}}})).ok();
        // Each replica in turn, the first in the middle of the rotation.
        for index in 0..2 {
            guards[index].signal("TERM");
            wait_until("it is unready", || !guards[index].is_ready());
            service.route_to(&[ports[1 - index]]);
            assert_eq!(guards[index].exit_code(), Some(0));
            guards[index] = start(ports[index]);
            service.route_to(&ports);
        }
        await_rotation(&old, &guards);

        let lose_secret = || {
            let old = certificate();
            api.delete(SECRET).ok();
            wait_until("the Secret is back", || api.get(SECRET).is_ok());
            old
        };
        let old = lose_secret();
        // And again while the rotation that this starts is under way.
        wait_until("the replicas switch", || certificate() != old);
        await_rotation(&lose_secret(), &guards);
    });
    println!("{} requests, none lost", 2 * rounds.load(Relaxed));
    assert!(rounds.into_inner() > 100);
    world.intact(&[&protected]);
}
