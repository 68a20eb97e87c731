//! What surrounds a verdict: its traces, and reviews that no API server would send.

use serde_json::{Value, json};
use stanchion_testkit::{repository, wait_until};

use crate::support::{ALWAYS, FORBIDDEN, Guard, METRICS_TOKEN, WEBHOOKS, World, built_in, name_of, unique};

pub fn sample() -> Value {
    serde_json::from_str(
        &std::fs::read_to_string(repository("crates/guard/policy/reviews/deployment-delete.json")).unwrap(),
    )
    .unwrap()
}

pub fn refusals_leave_a_trace_and_dry_runs_none(world: &World, guard: &Guard) {
    let (user, namespace) = (world.api.impersonating("carol", "staff"), world.namespace("Always"));
    let [rehearsed, refused] = [(); 2].map(|()| world.make(&built_in("Deployment"), &namespace, "Always"));
    let (pod, crd) = (world.make(&built_in("Pod"), &namespace, "Always"), world.widgets().crd());
    world.label(&crd, "Always");
    user.try_delete(&rehearsed).forbidden(ALWAYS, "");
    world.evict(&pod, &json!({"dryRun": ["All"]})).forbidden(ALWAYS, "");
    for path in [&refused, &refused, &namespace, &crd] {
        user.delete(path).forbidden(ALWAYS, "");
    }

    let workload =
        |path| format!("kind_namespace_name=\"Deployment_{}_{}\"", name_of(&namespace), name_of(path));
    let count = |metric: &str, label: String| {
        guard.metric(&format!("{metric}_deletion_protection{{{label},username=\"carol\"}}"))
    };
    assert_eq!(count("workload", workload(&refused)), Some(2));
    assert_eq!(count("workload", workload(&rehearsed)), None);
    assert_eq!(count("namespace", format!("name=\"{}\"", name_of(&namespace))), Some(1));
    assert_eq!(count("crd", format!("name=\"{}\"", name_of(&crd))), Some(1));

    let events = || {
        world.api.get(&format!("{namespace}/events?fieldSelector=source%3Dstanchion-guard")).ok()["items"]
            .take()
    };
    wait_until("both refusals are in one Event", || events()[0]["count"] == 2);
    let [event] = &events().as_array().unwrap().clone()[..] else { panic!("{}", events()) };
    assert_eq!(event["involvedObject"]["uid"], world.api.get(&refused).ok()["metadata"]["uid"]);
    assert!(event["message"].as_str().unwrap().starts_with(&format!("Refused a request by carol: {ALWAYS}")));
}

pub fn metrics_need_a_login(world: &World, guard: &Guard) {
    let direct = guard.direct(&world.write(&unique("ca"), &world.bundle()), None);
    let reader = std::fs::read_to_string(world.file(METRICS_TOKEN)).unwrap();
    for (reply, code) in [
        (guard.health.get("/metrics"), 404),
        (direct.get("/metrics"), 401),
        (direct.with_token("made-up").get("/metrics"), 401),
        (direct.with_token(&world.token("any-pod")).get("/metrics"), 403),
        (direct.with_token(&reader).get("/metrics"), 200),
    ] {
        assert_eq!((reply.code, reply.text.contains("stanchion_guard_registered")), (code, code == 200));
    }
}

pub fn a_stranger_learns_no_names_and_leaves_no_trace(world: &World, guard: &Guard) {
    let direct = guard.direct(&world.write(&unique("ca"), &world.bundle()), None);
    let url = world.api.get(WEBHOOKS).ok()["webhooks"][0]["clientConfig"]["url"].take();
    let key = name_of(url.as_str().unwrap());
    for protection in ["", "Cascading"] {
        let namespace = world.namespace(protection);
        let pod = world.make(&built_in("Pod"), &namespace, "Always");
        let mut review = sample();
        review["request"]["resource"] = json!({"version": "v1", "resource": "namespaces"});
        review["request"]["oldObject"] = world.api.get(&namespace).ok();
        review["request"]["userInfo"]["username"] = "mallory".into();
        let series =
            format!("namespace_deletion_protection{{name=\"{}\",username=\"mallory\"}}", name_of(&namespace));
        for (ending, is_trusted) in
            [(String::new(), false), (format!("/caller-{:032}", 0), false), (format!("/{key}"), true)]
        {
            let reply = direct.post(&format!("/validate-namespace{ending}"), &review);
            assert!(reply.body["response"]["status"]["message"].as_str().unwrap().starts_with(FORBIDDEN));
            assert_eq!(reply.text.contains(name_of(&pod)), is_trusted, "{}", reply.text);
            assert_eq!(guard.metric(&series).is_some(), is_trusted);
        }
    }
}

pub fn odd_reviews_get_quick_answers(world: &World, guard: &Guard) {
    let direct = guard.direct(&world.write(&unique("ca"), &world.bundle()), None);
    let judge = |change: fn(&mut Value)| {
        let mut review = sample();
        change(&mut review);
        let answer = direct.post("/validate-apps-deployment", &review).ok();
        assert_eq!(
            (&answer["apiVersion"], &answer["response"]["uid"]),
            (&review["apiVersion"], &review["request"]["uid"])
        );
        answer["response"].clone()
    };
    let refused = judge(|review| review["apiVersion"] = "admission.k8s.io/v1beta1".into());
    assert_eq!((&refused["status"]["code"], &refused["status"]["reason"]), (&json!(403), &Value::Null));
    assert_eq!(
        refused["auditAnnotations"],
        json!({"refused": "Protected", "message": refused["status"]["message"]})
    );
    assert_eq!(judge(|review| review["request"]["dryRun"] = true.into())["auditAnnotations"], Value::Null);
    assert_eq!(
        judge(|review| review["request"]["oldObject"]["metadata"]["labels"] = 7.into())["status"]["code"],
        400
    );
    assert_eq!(
        judge(|review| review["request"]["oldObject"]["data"] = "x".repeat(6 << 20).into())["allowed"],
        false
    );
    assert_eq!(judge(|review| review["request"]["oldObject"] = Value::Null)["allowed"], true);
    assert_eq!(judge(|review| review["request"]["subResource"] = "status".into())["allowed"], true);

    for malformed in [
        b"".as_slice(),
        b"{}",
        b"\xff",
        &b"[".repeat(100_000),
        br#"{"apiVersion":"v9","request":{"uid":"1"}}"#,
    ] {
        for path in ["/validate-deletion", "/eviction", "/label", "/freezepolicy", "/freeze/a"] {
            assert_eq!(direct.send("POST", path, malformed).code, 400);
        }
    }
    // The answer comes, and the connection closes, while the client may still be sending.
    assert!(matches!(direct.send("POST", "/validate-deletion", vec![b' '; 8 << 20]).code, 413 | 0));
    assert_eq!(
        guard.metric(r#"stanchion_guard_reviews_total{guard="deletion",verdict="malformed"}"#),
        Some(6)
    );
    assert_eq!((direct.get("/validate-deletion").code, direct.post("/nowhere", &sample()).code), (405, 404));
}
