//! Rules as their authors write and test them.

use serde_json::json;

use crate::support::*;

const CUSTOM: &str = "\
apiVersion: compliance.openshift.io/v1alpha1
kind: CustomRule
metadata: {name: few-replicas}
spec:
  id: few_replicas
  title: Few replicas
  severity: Low
  checkType: Platform
  scannerType: CEL
  failureReason: There are too many.
  inputs:
    - {name: all, kubernetesInputSpec: {group: apps, apiVersion: v1, resource: deployments}}
  expression: all.items.all(it, it.spec.replicas <= int(var_most))
";

fn with_replicas(count: &str) -> String {
    CLEAN.replacen("spec:\n", &format!("spec:\n  replicas: {count}\n"), 1)
}

#[test]
fn every_built_in_example_gives_its_verdict() {
    assert_contains(&Folder::with(&[]).run("rule test builtin", 0).stdout, "as expected, 0 not");
}

#[test]
fn a_built_in_rule_can_be_copied_changed_and_tested() {
    let folder = Folder::with(&[]);
    assert_contains(&folder.run("rule list", 0).stdout, PRIVILEGED);
    let source = folder.run(&format!("rule show {PRIVILEGED}"), 0).stdout;
    folder.save("mine.yaml", source.replace("[null, false]", "[null, true]"));
    assert_contains(
        &folder.run("rule test mine.yaml", 2).stdout,
        "examples.pass[0]: expected pass, got fail",
    );
}

#[test]
fn a_custom_rule_is_judged_as_the_compliance_operator_does() {
    let folder = Folder::with(&[
        ("rule.yaml", CUSTOM),
        ("two.yaml", &with_replicas("2")),
        ("nine.yaml", &with_replicas("9")),
    ]);
    folder.save("unset.yaml", CLEAN);
    folder.save("text.yaml", with_replicas("many"));
    folder.run("rule test rule.yaml --set var_most=3 --pass two.yaml --fail nine.yaml --fail unset.yaml", 0);
    let scan =
        |file: &str| folder.scan(&format!("--content rule.yaml --set var_most=3 --manifests {file}"), 2);
    assert_eq!(scan("nine.yaml")["findings"][0]["evidence"][0]["seen"], json!(["There are too many."]));
    assert_eq!(scan("text.yaml")["summary"], json!({"error": 1}));
    assert_contains(
        &folder.run("scan --content rule.yaml --manifests two.yaml", 1).stderr,
        "--set var_most=",
    );
}

#[test]
fn a_rule_that_is_costly_or_not_boolean_is_an_error_and_spares_the_others() {
    let rule = |id: &str, expression: &str| {
        format!(
            "id: {id}\nforEach: {{resources: [workloads], checks: [expression: \"{expression}\"]}}\n---\n"
        )
    };
    let rules =
        rule("costly", "lists.range(9000).distinct().size() > 0") + &rule("name", "object.metadata.name");
    let folder = Folder::with(&[("rules.yaml", &rules), ("web.yaml", CLEAN)]);
    let report = folder.scan("--content rules.yaml --content builtin --manifests web.yaml", 2);
    assert_contains(text(&finding(&report, "costly")["evidence"][0]["problem"]), "limit");
    assert_contains(text(&finding(&report, "name")["evidence"][0]["problem"]), "neither true nor false");
    assert_eq!(
        (&report["summary"]["error"], &finding(&report, PRIVILEGED)["result"]),
        (&json!(2), &json!("pass"))
    );
}

#[test]
fn mistakes_in_a_rule_are_named() {
    let each = |body: &str| format!("id: mine\nforEach: {{{body}}}");
    for (rule, cause) in [
        ("\nid: mine\nexpresion: 'true'".to_owned(), "rule.yaml:2: unknown field `expresion`"),
        ("id: mine\nseverity: grave".to_owned(), "severity"),
        ("id: mine\n---\nid: Mine".to_owned(), "two rules"),
        (each("resources: [pods], checks: [expression: 'true']"), "like v1/services"),
        (each("resources: [v1/pods], checks: [expression: objet.a]"), "no variable \"objet\""),
        (each("resources: [v1/pods], checks: [{field: 'a[0]', expression: 'true'}]"), "[*]"),
        (
            each("resources: [v1/secrets], checks: [{expression: 'true', messageExpression: object.data.a}]"),
            "Secrets",
        ),
    ] {
        assert_contains(&Folder::with(&[("rule.yaml", &rule)]).run("rule test rule.yaml", 1).stderr, cause);
    }
}

#[test]
fn a_mistyped_resource_is_not_taken_for_an_absent_one() {
    let folder = Folder::with(&[("all.yaml", "{apiVersion: example.org/v1, kind: BackupPlan}")]);
    let save = |resource: &str| {
        let (api_version, plural) = resource.rsplit_once('/').unwrap();
        let input =
            json!({"name": "all", "kubernetesInputSpec": {"apiVersion": api_version, "resource": plural}});
        let each = json!({"resources": [resource], "checks": [{"expression": "false"}]});
        folder.save("whole.json", json!({"id": "own", "inputs": [input], "expression": "false"}).to_string());
        folder.save("each.json", json!({"id": "own", "forEach": each}).to_string());
        ["whole", "each"].map(|form| format!("--manifests all.yaml --content {form}.json"))
    };
    let plurals = ["NetworkPolicy", "network-policies", "networkpolices", "netpol"];
    let groups = ["networking.k8s.oi/v1", "networking/v1", "apps/v1", "v1"];
    let mistakes = plurals.map(|plural| format!("networking.k8s.io/v1/{plural}")).into_iter();
    for resource in mistakes.chain(groups.map(|group| format!("{group}/networkpolicies"))) {
        for arguments in save(&resource) {
            let said = folder.run(&format!("scan {arguments}"), 1).stderr;
            assert_contains(&said, "did you mean networking.k8s.io/v1/networkpolicies?");
        }
    }
    for (resource, result) in [
        ("example.org/v1/backup-plans", "fail"),
        ("example.org/v1/bakupplans", "error"),
        ("exmple.org/v1/backupplans", "error"),
        ("example.org/v1/widgets", "notapplicable"),
        ("metrics.k8s.io/v1beta1/pods", "notapplicable"),
    ] {
        for arguments in save(resource) {
            let ran = stanchion_testkit::run(&mut folder.command(&format!("scan -o json {arguments}")));
            let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
            assert_eq!(finding(&report, "own")["result"], result, "{resource}");
        }
    }
}
