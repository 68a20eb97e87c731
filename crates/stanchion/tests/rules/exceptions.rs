use serde_json::json;

use crate::support::*;

pub fn exception(rule: &str, scope: &str, expires: &str) -> String {
    format!(
        "apiVersion: stanchion.dev/v1alpha1\nkind: RuleException\nmetadata: {{name: accepted}}\n\
         spec:\n  rule: {rule}\n  {scope}\n  reason: It drives the printer.\n  expires: {expires}\n"
    )
}

#[test]
fn an_exception_stays_visible_covers_only_its_objects_and_ends() {
    let folder = Folder::with(&[
        ("web.yaml", &privileged()),
        ("db.yaml", &privileged().replace("name: web", "name: db")),
    ]);
    let scope = "objects: [{kind: Deployment, namespace: shop, name: w*}]";
    folder.save("now.yaml", exception("pod-baseline-*", scope, "2999-01-01"));
    folder.save("old.yaml", exception(PRIVILEGED, scope, "2001-01-01"));

    let report = folder.scan("--exceptions now.yaml --manifests web.yaml", 0);
    let granted =
        json!({"name": "accepted", "reason": "It drives the printer.", "expires": "2999-01-02T00:00:00Z"});
    let excepted = finding(&report, PRIVILEGED);
    assert_eq!((&excepted["result"], &excepted["exception"]), (&json!("fail"), &granted));
    assert_contains(&folder.run("scan --exceptions now.yaml --manifests web.yaml", 0).stdout, "1 excepted");

    let report = folder.scan("--exceptions now.yaml --manifests web.yaml db.yaml", 2);
    let objects = all(&finding(&report, PRIVILEGED)["objects"]);
    assert_eq!((&objects[0]["exception"], objects[1].get("exception")), (&granted, None));

    assert_contains(
        &folder.run("scan --exceptions old.yaml --manifests web.yaml", 2).stderr,
        "accepted expired",
    );
}

#[test]
fn a_faulty_exception_stops_the_scan() {
    let folder = Folder::with(&[("web.yaml", &privileged())]);
    for (text, cause) in [
        (exception(PRIVILEGED, "objects:", "2999-01-01"), "needs objects or nodes"),
        (exception(PRIVILEGED, "objects: [nam: web]", "2999-01-01"), "unknown field `nam`"),
        (exception(PRIVILEGED, "nodes: [a]", "01/02/2999"), "write expires as"),
        (exception(PRIVILEGED, "nodes: [a]", ""), "missing field `expires`"),
        (CLEAN.to_owned(), "there is no RuleException"),
    ] {
        folder.save("e.yaml", text);
        assert_contains(&folder.run("scan --exceptions e.yaml --manifests web.yaml", 1).stderr, cause);
    }
}

#[test]
fn an_exception_for_a_rule_that_does_not_exist_is_named() {
    let folder = Folder::with(&[("web.yaml", CLEAN), ("root/etc/passwd", "root:x:0:0::/root:/bin/sh\n")]);
    for (rule, is_named) in
        [("pod-baseline-priviledged", true), ("pods-*", true), ("RBAC_*", false), ("node-*", false)]
    {
        folder.save("e.yaml", exception(rule, "nodes: [a]", "2999-01-01"));
        for target in [format!("--manifests web.yaml --rule {PRIVILEGED}"), "--root root".to_owned()] {
            let said =
                stanchion_testkit::run(&mut folder.command(&format!("scan --exceptions e.yaml {target}")))
                    .stderr;
            assert_eq!(
                said.contains(&format!("accepted is for the rule {rule},")),
                is_named,
                "{target}: {said}"
            );
        }
    }
}

#[test]
fn of_several_exceptions_the_last_to_expire_counts() {
    let all = [
        exception(PRIVILEGED, "objects: [name: WEB]", "2997-01-01"),
        exception("pod-*", "objects: [namespace: '*ho*']", "2998-01-01"),
        exception("'*'", "objects: [name: web-*]", "2999-01-01"),
    ];
    let folder = Folder::with(&[("web.yaml", &privileged()), ("e.yaml", &all.join("---\n"))]);
    let report = folder.scan("--exceptions e.yaml --manifests web.yaml", 0);
    assert_eq!(finding(&report, PRIVILEGED)["exception"]["expires"], "2998-01-02T00:00:00Z");
}
