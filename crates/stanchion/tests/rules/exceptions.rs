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
