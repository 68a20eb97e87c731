use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use stanchion_testkit::{Ran, installed, repository, run};
use stanchion_xml::Escaped;
use tempfile::TempDir;

pub use crate::cluster::{BINARY, assert_contains, text};

/// Would run, fetch, compute or move the cursor if any output took it for more than text.
pub const PLANTED: &str = r#"=1+1,"]]></code></pre></script><script>window.planted=1</script><img src="planted.png" onerror="window.planted=1">"#;
pub const ESCAPE: &str = "\x1b[2J";

const OVAL: &str = "http://oval.mitre.org/XMLSchema/oval-definitions-5";

/// A folder in which commands run.
pub struct Folder(TempDir);

impl Folder {
    /// With `ds.xml`, whose rules `telnet`, `banner` and `audit` each fail if a root has that file in `/etc`.
    pub fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.save("ds.xml", stream(&["telnet", "banner", "audit"], "no"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces.
    pub fn stanchion(&self, arguments: &str) -> Ran {
        run(Command::new(BINARY).current_dir(self.path("")).args(arguments.split(' ')))
    }

    /// Scans a root named `node`, on which the rules named fail, and saves the JSON.
    pub fn scan(&self, node: &str, failing: &[&str], file: &str) -> Value {
        let _ = fs::remove_dir_all(self.path(node));
        self.save(&format!("{node}/etc/hostname"), node);
        failing
            .iter()
            .for_each(|rule| self.save(&format!("{node}/etc/{rule}"), format!("on {PLANTED}{ESCAPE}\n")));
        let ran = self.stanchion(&format!("scan --root {node} --content ds.xml --profile base -o json"));
        let json = ran.exits(if failing.is_empty() { 0 } else { 2 }).stdout;
        // The scanner redacts such text, but a compromised node or an edited file can still bring it.
        let mut report: Value = serde_json::from_str(&json).unwrap();
        for finding in report["findings"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|finding| finding["result"] == "fail")
        {
            finding["evidence"][0]["seen"][0] = format!("on {PLANTED}{ESCAPE}").into();
        }
        self.save(file, format!("{report:#}"));
        report
    }

    /// Runs one of the Python programs beside this file.
    pub fn consumer(&self, script: &str, arguments: &[&str]) -> Ran {
        let script = repository("crates/stanchion/tests/report").join(script);
        run(Command::new(installed("consumers/bin/python"))
            .current_dir(self.path(""))
            .arg(script)
            .args(arguments))
    }
}

/// A scan of manifests, in which one object is excepted and one whole rule is.
pub fn manifests(mut report: Value) -> Value {
    let exception = json!({"name": "legacy", "reason": PLANTED, "expires": "2099-01-01T00:00:00Z"});
    let object = |name: &str, line: u32, exception: &Value| {
        json!({"kind": "Deployment", "namespace": "shop", "name": name, "field": "spec.hostPID", "message": PLANTED,
            "file": "deploy/web app.yaml", "line": line, "exception": exception})
    };
    report["target"] = json!({"kind": "manifests", "name": "deploy"});
    report["content"]["profile"] = "workloads".into();
    report["findings"][0]["objects"] =
        json!([object("web", 12, &Value::Null), object("old", 40, &exception)]);
    report["findings"][1]["exception"] = exception;
    report["findings"][2]["result"] = "error".into();
    report["findings"][2]["reason"] = "cannot read it".into();
    report["summary"] = json!({"fail": 2, "error": 1, "notchecked": 1});
    report["warnings"] = json!([PLANTED]);
    report
}

/// A data stream. Each rule's fix writes `setting` to a file.
pub fn stream(rules: &[&str], setting: &str) -> String {
    let planted = Escaped(PLANTED);
    let each = |write: &dyn Fn(usize, &str) -> String| -> String {
        rules.iter().enumerate().map(|(index, name)| write(index + 1, name)).collect()
    };
    let xccdf = each(&|number, name| {
        let severity = if number == 1 { "high" } else { "low" };
        format!(
            r#"<Rule id="xccdf_t.t_rule_{name}" severity="{severity}"><title>{planted} Turn {name} off</title>
<description>About {name}.</description>
<reference href="http://nvlpubs.nist.gov/nistpubs/SpecialPublications/NIST.SP.800-53r4.pdf">AC-{number}(2)</reference>
<rationale>Because {name} leaks. {planted}</rationale>
<fix id="{name}" system="urn:xccdf:fix:script:kubernetes">
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata: {{name: chosen-by-the-fix}}
spec:
  config:
    ignition: {{version: 3.1.0}}
    storage:
      files:
        - path: /etc/{name}.conf
          mode: 0600
          contents:
            source: data:,{{{{ Allow%20{setting}%20%7B%7B.var_limit%7D%7D%0A%3Cscript%3Ewindow.planted%3D1%3C%2Fscript%3E }}}}
</fix>
<check system="{OVAL}"><check-content-ref href="oval.xml" name="oval:t:def:{number}"/></check></Rule>"#
        )
    });
    let selected = each(&|_, name| format!(r#"<select idref="xccdf_t.t_rule_{name}" selected="true"/>"#));
    let definitions = each(&|n, _| {
        format!(
            r#"<definition id="oval:t:def:{n}" version="1" class="compliance"><metadata><title/><description/></metadata><criteria><criterion test_ref="oval:t:tst:{n}"/></criteria></definition>"#
        )
    });
    let tests = each(&|n, _| {
        format!(
            r#"<i:textfilecontent54_test id="oval:t:tst:{n}" version="1" comment="c" check="all" check_existence="none_exist"><i:object object_ref="oval:t:obj:{n}"/></i:textfilecontent54_test>"#
        )
    });
    let objects = each(&|n, name| {
        format!(
            r#"<i:textfilecontent54_object id="oval:t:obj:{n}" version="1"><i:filepath>/etc/{name}</i:filepath><i:pattern operation="pattern match">^on .*$</i:pattern><i:instance datatype="int">1</i:instance></i:textfilecontent54_object>"#
        )
    });
    format!(
        r##"<data-stream-collection xmlns="http://scap.nist.gov/schema/scap/source/1.2" xmlns:x="http://www.w3.org/1999/xlink" id="c">
<data-stream id="s"><checklists><component-ref id="xr" x:href="#x"/></checklists><checks><component-ref id="oval.xml" x:href="#o"/></checks></data-stream>
<component id="x"><Benchmark xmlns="http://checklists.nist.gov/xccdf/1.2" id="xccdf_t.t_benchmark_small"><title>Small</title><version>{setting}</version>
<Profile id="xccdf_org.ssgproject.content_profile_base"><title>Base {planted}</title><description>d</description>{selected}</Profile>
<Value id="xccdf_org.ssgproject.content_value_var_limit" type="number"><title>Limit</title><value>3</value></Value>
{xccdf}<Rule id="xccdf_t.t_rule_by_hand"><title>Ask someone</title></Rule></Benchmark></component>
<component id="o"><oval_definitions xmlns="{OVAL}" xmlns:i="{OVAL}#independent"><definitions>{definitions}</definitions><tests>{tests}</tests><objects>{objects}</objects></oval_definitions></component>
</data-stream-collection>"##
    )
    .replace("xccdf_t.t_rule_", "xccdf_org.ssgproject.content_rule_")
}
