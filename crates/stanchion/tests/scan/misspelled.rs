//! A misspelled name must not drop a condition, and so turn a failure into a pass.

use std::fs;

use stanchion_testkit::run;

use crate::cases::{Case, case, check_ours, definition, oval, search, text, typed};
use crate::support::{Scratch, finding, json};
use crate::xccdf;

fn sound() -> String {
    let lines = format!(r#"<behaviors multiline="true"/>{}"#, search("/a", "(.)"));
    let set = r##"<d:set set_operator="UNION"><d:object_reference>#obj1</d:object_reference><d:filter action="include">#ste1</d:filter></d:set>"##;
    let values = r##"<constant_variable id="#var1" datatype="string"><value>a</value></constant_variable>"##;
    let record = r##"<value datatype="record"><d:field name="#" operation="equals">a</d:field></value>"##;
    oval(&[
        case("lines", "textfilecontent54", &lines)
            .state(r##"<subexpression var_ref="#var1"/>"##)
            .with(values),
        case("set", "password", set)
            .with(typed("password", "object", "#obj1", "<username>a</username>"))
            .with(typed("password", "state", "#ste1", "<login_shell>a</login_shell>")),
        case("record", "yamlfilecontent", "<filepath>/a</filepath><yamlpath>a</yamlpath>").state(record),
    ])
}

#[test]
fn what_the_schema_does_not_know_is_refused() {
    let scratch = Scratch::new();
    run(&mut scratch.scan(&scratch.save("oval.xml", sound()))).exits(2);
    for (right, wrong, said) in [
        ("subexpression", "subexpresion", "no element named subexpresion, only: filepath, path,"),
        ("username", "usrname", "<password_object> has no element named usrname"),
        ("login_shell", "shell", "<password_state> has no element named shell"),
        ("<state ", "<stat ", "no element named stat, only: object, state"),
        ("d:filter", "d:filtre", "<set> has no element named filtre"),
        ("d:field", "d:feld", "<value> has no element named feld"),
        ("criteria>", "critera>", "<definition> has no element named critera"),
        ("<value>a</value>", "<valu>a</valu>", "<constant_variable> has no element named valu"),
        ("multiline=", "multilne=", "<behaviors> has no attribute named multilne"),
        (r#"multiline="true""#, r#"multiline="yes""#, "must be true or false"),
        ("action=", "acton=", "<filter> has no attribute named acton"),
        (r#"operation="equals""#, r#"operaton="equals""#, "<field> has no attribute named operaton"),
        ("<criterion ", r#"<criterion negated="true" "#, "<criterion> has no attribute named negated"),
        (r#"datatype="string""#, r#"type="int""#, "<constant_variable> has no attribute named type"),
    ] {
        let stderr =
            run(&mut scratch.scan(&scratch.save("oval.xml", sound().replace(right, wrong)))).exits(1).stderr;
        assert!(stderr.contains("oval.xml:") && stderr.contains(said), "{stderr}");
    }
}

#[test]
fn an_entity_of_another_type_spoils_its_check() {
    let scratch = Scratch::new();
    scratch.file("/a", "1");
    let none = r#"check="all" check_existence="none_exist""#;
    let computed = |function: &str| -> Case {
        case("computed", "variable", "<var_ref>#var1</var_ref>")
            .with(format!(r##"<local_variable id="#var1" datatype="int">{function}</local_variable>"##))
            .with(typed("textfilecontent54", "object", "#obj1", &search("/a", "(.)")))
            .test(none)
    };
    let foreign = typed("password", "state", "#ste1", "<username>a</username>");
    let cases = [
        computed(r##"<object_component object_ref="#obj1" item_field="subexpresion"/>"##),
        computed(
            r#"<arithmetic arithmetic_operation="times"><literal_component>1</literal_component></arithmetic>"#,
        ),
        case("filter", "file", r##"<filepath>/a</filepath><d:filter action="include">#ste1</d:filter>"##)
            .with(&foreign)
            .test(none),
        text("state", "/a", ".").state("").with(&foreign).test(r#"check="none satisfy""#),
    ];
    let content = oval(&cases).replace(r#"state_ref="oval:t3:ste:190""#, r#"state_ref="oval:t3:ste:11""#);
    let report = json(&mut scratch.scan(&scratch.save("oval.xml", content)), 2);
    let causes = ["named subexpresion", "only add or multiply", "named username", "named username"];
    for (index, cause) in causes.into_iter().enumerate() {
        let spoiled = finding(&report, &definition(index));
        assert_eq!(spoiled["result"], "error");
        assert!(spoiled["evidence"][0]["problem"].as_str().unwrap().contains(cause), "{spoiled}");
    }
    let set = "<d:set><d:object_reference>#obj1</d:object_reference></d:set>";
    let unknown =
        case("set", "teleport", set).with(typed("file", "object", "#obj1", "<filepath>/a</filepath>"));
    check_ours(&scratch, false, &[unknown.is("error")]);
}

#[test]
fn a_platform_with_an_unknown_part_is_refused() {
    let (scratch, path) = xccdf::content();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("cpe:fact-ref", "cpe:factref")).unwrap();
    let stderr = run(&mut scratch.scan(&path)).exits(1).stderr;
    assert!(stderr.contains("<factref> does not belong in a platform's test"), "{stderr}");
}
