use stanchion_testkit::run;

use crate::cases::{case, oval, search, text, typed};
use crate::support::Scratch;

#[test]
fn no_output_holds_a_secret() {
    let scratch = Scratch::new();
    scratch
        .file("/etc/shadow", "ana:$6$SECRETsalt$SECREThash:1:::::\nben:SECRETdes1234:1:::::\n")
        .file("/etc/key.pem", "-----BEGIN PRIVATE KEY-----\nSECRETkey\n-----END PRIVATE KEY-----\n")
        .file("/etc/pin", "pin SECRETpin\n")
        .file("/secret.json", r#"{"kind": "Secret", "data": {"a": "SECRETdata"}}"#)
        .file("/ldap.conf", "bindpw SECRETbind\nauthtok = a SECRETtail\npassword SECRETword\n")
        .file("/a.xml", "<a><password>SECRETxml</password></a>")
        .file("/kubeconfig", "users: [{user: {token: SECRETtoken}}]");
    let yaml = |file, path| {
        case(file, "yamlfilecontent", &format!("<filepath>{file}</filepath><yamlpath>{path}</yamlpath>"))
    };
    let salts = r##"<local_variable id="#var1" datatype="string"><concat><literal_component>s</literal_component><object_component object_ref="#obj1" item_field="subexpression"/></concat></local_variable>"##;
    let cases = [
        case("hashes", "shadow", r#"<username operation="pattern match">.</username>"#)
            .state("<password>x</password>"),
        text("lines", "/etc/shadow", "^.+$").state("<text>x</text>"),
        text("key", "/etc/key.pem", "(?s).+").state(r#"<text datatype="string">x</text>"#),
        text("masked", "/etc/pin", "pin (.+)")
            .state(r#"<subexpression mask="true" datatype="int">1</subexpression>"#),
        text("the same item, not masked", "/etc/pin", "pin (.+)"),
        text("settings", "/ldap.conf", ".+"),
        text("as text", "/secret.json", ".+"),
        case("xpath", "xmlfilecontent", "<filepath>/a.xml</filepath><xpath>string(/a)</xpath>"),
        yaml("/secret.json", ".data"),
        yaml("/kubeconfig", ".users[:].user.token"),
        case("computed", "variable", "<var_ref>#var1</var_ref>").with(salts).with(typed(
            "textfilecontent54",
            "object",
            "#obj1",
            &search("/etc/shadow", r"\$6\$(\w+)"),
        )),
    ];
    let content = scratch.save("oval.xml", oval(&cases));
    let mut outputs = String::new();
    for format in ["table", "json"] {
        let ran =
            run(scratch.scan(&content).args(["-o", format, "--results-arf"]).arg(scratch.path("arf.xml")))
                .exits(2);
        outputs += &(ran.stdout + &ran.stderr + &std::fs::read_to_string(scratch.path("arf.xml")).unwrap());
    }
    assert_eq!(outputs.lines().find(|line| line.contains("SECRET")), None);
    assert!(
        outputs.contains("/etc/shadow: ana:[redacted]:1") && outputs.contains(r#""pass": 7"#),
        "{outputs}"
    );
}
