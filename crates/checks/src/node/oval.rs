//! Node checks in OVAL.

use anyhow::{Context, ensure};
use stanchion_probes::{BOOT_SETTINGS, SSHD_SETTINGS};
use stanchion_xml::Escaped;

use super::{Files, NodeCheck, OVAL, Setting, Text};
use crate::Rule;

const ID: &str = "oval:dev.stanchion";
const FILE: &str = "unix:file";
const TEXT: &str = "ind:textfilecontent54";
const SYSCTL: &str = "unix:sysctl";
const SOME: &str = "at_least_one_exists";
const NONE: &str = "none_exist";
const ANY: &str = "any_exist";
/// From 0o4000 down.
const MODE_BITS: [&str; 12] = [
    "suid", "sgid", "sticky", "uread", "uwrite", "uexec", "gread", "gwrite", "gexec", "oread", "owrite",
    "oexec",
];

#[derive(Default)]
pub(super) struct Oval {
    count: usize,
    definitions: String,
    tests: String,
    objects: String,
    states: String,
}

/// A name for where a check applies, and the criteria that tell.
type Platform = Option<(String, String)>;

fn logic(operator: &str, parts: impl IntoIterator<Item = String>) -> String {
    format!(r#"<criteria operator="{operator}">{}</criteria>"#, parts.into_iter().collect::<String>())
}

impl Oval {
    /// The id of the rule's definition, and the name and definition of its platform.
    pub fn define(
        &mut self,
        rule: &Rule,
        check: &NodeCheck,
        all: &[Rule],
    ) -> anyhow::Result<(String, Platform)> {
        let (criteria, platform) = match check {
            NodeCheck { files: Some(files), .. } => self.files(files, &rule.id)?,
            NodeCheck { text: Some(text), .. } => self.text(text, &rule.id)?,
            NodeCheck { sshd: Some(setting), .. } => self.sshd(setting),
            NodeCheck { sysctl: Some(setting), .. } => self.sysctl(setting),
            _ => self.in_force(all.iter().filter_map(|rule| rule.node.as_ref()?.sysctl.as_ref())),
        };
        let platform = platform.map(|(name, criteria)| (name.clone(), self.definition(&name, criteria)));
        Ok((self.definition(&rule.title, criteria), platform))
    }

    fn files(
        &mut self,
        Files { paths, max_mode, owner }: &Files,
        id: &str,
    ) -> anyhow::Result<(String, Platform)> {
        ensure!(
            max_mode.or(*owner).is_some() && !paths.is_empty(),
            "files needs paths, and a maxMode or an owner"
        );
        let mut state = owner
            .map(|it| format!(r#"<unix:user_id datatype="int">{it}</unix:user_id>"#))
            .unwrap_or_default();
        for (bit, name) in MODE_BITS.iter().enumerate() {
            if max_mode.is_some_and(|mode| mode & (0o4000 >> bit) == 0) {
                state += &format!(r#"<unix:{name} datatype="boolean">false</unix:{name}>"#);
            }
        }
        let state = self.state(FILE, &state);
        // A link's own mode means nothing.
        let links = self.state(FILE, "<unix:type>symbolic link</unix:type>");
        let (mut criteria, mut present) = (Vec::new(), Vec::new());
        for path in paths {
            let object = self.object(
                FILE,
                &format!(r#"{}<filter action="exclude">{links}</filter>"#, located("unix", path)?),
            );
            criteria.push(self.test(FILE, ANY, &object, Some(&state)));
            present.push(self.test(FILE, SOME, &object, None));
        }
        Ok((logic("AND", criteria), Some((format!("with-files-for-{id}"), logic("OR", present)))))
    }

    fn text(
        &mut self,
        Text { paths, forbid, require }: &Text,
        id: &str,
    ) -> anyhow::Result<(String, Platform)> {
        ensure!(
            forbid.is_some() != require.is_some() && !paths.is_empty(),
            "text needs paths, and forbid or require"
        );
        let (pattern, existence) = forbid.as_ref().map_or((require.as_ref(), SOME), |it| (Some(it), NONE));
        let (mut criteria, mut present) = (Vec::new(), Vec::new());
        for path in paths {
            criteria.push(self.search(&located("ind", path)?, pattern.map_or("", |it| it), existence));
            let file = self.object(FILE, &located("unix", path)?);
            present.push(self.test(FILE, SOME, &file, None));
        }
        Ok(match forbid {
            Some(_) => (logic("AND", criteria), Some((format!("with-files-for-{id}"), logic("OR", present)))),
            None => (logic("OR", criteria), None),
        })
    }

    fn sshd(&mut self, Setting { name, allowed, default_is_allowed }: &Setting) -> (String, Platform) {
        let name = regex::escape(&name.to_lowercase());
        let mut criteria =
            vec![self.settings(SSHD_SETTINGS, &format!("(?:match )?{name}"), ANY, Some(allowed))];
        if !default_is_allowed {
            criteria.push(self.settings(SSHD_SETTINGS, &name, SOME, None));
        }
        let file = format!("<ind:filepath>{SSHD_SETTINGS}</ind:filepath>");
        (logic("AND", criteria), Some(("with-sshd".to_owned(), self.search(&file, "^# from", SOME))))
    }

    /// What the files set decides. If they set nothing, the running kernel shows its default.
    fn sysctl(&mut self, setting: &Setting) -> (String, Platform) {
        let (name, allowed) = (regex::escape(&setting.name), Some(setting.allowed.as_str()));
        let set = self.settings(BOOT_SETTINGS, &name, SOME, allowed);
        let unset = self.settings(BOOT_SETTINGS, &name, NONE, None);
        let running =
            self.running(&setting.name, if setting.default_is_allowed { ANY } else { SOME }, allowed);
        let known = [self.running(&setting.name, SOME, None), self.running("kernel.ostype", NONE, None)];
        (
            logic("OR", [set, logic("AND", [unset, running])]),
            Some((format!("with-{}", setting.name), logic("OR", known))),
        )
    }

    fn in_force<'s>(&mut self, settings: impl Iterator<Item = &'s Setting>) -> (String, Platform) {
        let kernel = self.running("kernel.ostype", SOME, None);
        let each = settings.map(|Setting { name, allowed, .. }| {
            let file = format!("<ind:filepath>{BOOT_SETTINGS}</ind:filepath>");
            let set = format!("^{} (?:{allowed})  # .*$", regex::escape(name));
            logic("OR", [self.running(name, ANY, Some(allowed)), self.search(&file, &set, NONE)])
        });
        (logic("AND", each.chain([kernel.clone()])), Some(("with-a-running-kernel".to_owned(), kernel)))
    }

    fn settings(&mut self, file: &str, name: &str, existence: &str, allowed: Option<&str>) -> String {
        let object = self.lines(&format!("<ind:filepath>{file}</ind:filepath>"), &format!("^{name} .*$"));
        let state =
            allowed.map(|it| self.state(TEXT, &pattern("ind:text", &format!("^{name} (?:{it})  # "))));
        self.test(TEXT, existence, &object, state.as_deref())
    }

    fn running(&mut self, name: &str, existence: &str, allowed: Option<&str>) -> String {
        let object = self.object(SYSCTL, &format!("<unix:name>{}</unix:name>", Escaped(name)));
        let state = allowed.map(|it| self.state(SYSCTL, &pattern("unix:value", &format!("^(?:{it})$"))));
        self.test(SYSCTL, existence, &object, state.as_deref())
    }

    fn search(&mut self, file: &str, wanted: &str, existence: &str) -> String {
        let object = self.lines(file, wanted);
        self.test(TEXT, existence, &object, None)
    }

    fn lines(&mut self, file: &str, wanted: &str) -> String {
        let all = r#"<ind:instance datatype="int" operation="greater than or equal">1</ind:instance>"#;
        self.object(TEXT, &format!("{file}{}{all}", pattern("ind:pattern", wanted)))
    }

    fn next_id(&mut self, kind: &str) -> String {
        self.count += 1;
        format!("{ID}:{kind}:{}", self.count)
    }

    fn object(&mut self, kind: &str, body: &str) -> String {
        let id = self.next_id("obj");
        self.objects += &format!("<{kind}_object id=\"{id}\" version=\"1\">{body}</{kind}_object>\n");
        id
    }

    fn state(&mut self, kind: &str, body: &str) -> String {
        let id = self.next_id("ste");
        self.states += &format!("<{kind}_state id=\"{id}\" version=\"1\">{body}</{kind}_state>\n");
        id
    }

    /// Gives the criterion for it.
    fn test(&mut self, kind: &str, existence: &str, object: &str, state: Option<&str>) -> String {
        let (id, (family, name)) = (self.next_id("tst"), kind.split_once(':').unwrap_or_default());
        let state = state.map(|state| format!("<{family}:state state_ref=\"{state}\"/>")).unwrap_or_default();
        self.tests += &format!(
            "<{kind}_test id=\"{id}\" version=\"1\" check=\"all\" check_existence=\"{existence}\" comment=\"{name}\"><{family}:object object_ref=\"{object}\"/>{state}</{kind}_test>\n"
        );
        format!("<criterion test_ref=\"{id}\"/>")
    }

    fn definition(&mut self, title: &str, criteria: String) -> String {
        let (id, title) = (self.next_id("def"), Escaped(title));
        self.definitions += &format!(
            "<definition id=\"{id}\" version=\"1\" class=\"compliance\"><metadata><title>{title}</title><description>{title}</description></metadata>{}</definition>\n",
            logic("AND", [criteria]),
        );
        id
    }

    pub fn document(self) -> String {
        let Self { definitions, tests, objects, states, .. } = self;
        format!(
            r#"<oval_definitions xmlns="{OVAL}" xmlns:oval="http://oval.mitre.org/XMLSchema/oval-common-5" xmlns:ind="{OVAL}#independent" xmlns:unix="{OVAL}#unix" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<generator><oval:schema_version>5.11.2</oval:schema_version><oval:timestamp>1970-01-01T00:00:00</oval:timestamp></generator>
<definitions>{definitions}</definitions><tests>{tests}</tests><objects>{objects}</objects><states>{states}</states>
</oval_definitions>"#
        )
    }
}

fn pattern(element: &str, pattern: &str) -> String {
    format!(r#"<{element} operation="pattern match">{}</{element}>"#, Escaped(pattern))
}

/// A file, the files in a folder that fit a name with `*`, or with a closing `/`, a folder itself.
fn located(family: &str, path: &str) -> anyhow::Result<String> {
    let parts = path.rsplit_once('/').filter(|(folder, _)| path.starts_with('/') && !folder.contains('*'));
    let (folder, name) =
        parts.with_context(|| format!("{path} must start with /, and have * only in its last part"))?;
    let folder =
        format!("<{family}:path>{}</{family}:path>", Escaped(if folder.is_empty() { "/" } else { folder }));
    Ok(match name {
        "" => format!(r#"{folder}<{family}:filename xsi:nil="true"/>"#),
        _ if name.contains('*') => {
            folder
                + &pattern(
                    &format!("{family}:filename"),
                    &format!("^{}$", regex::escape(name).replace(r"\*", ".*")),
                )
        }
        _ => format!("<{family}:filepath>{}</{family}:filepath>", Escaped(path)),
    })
}
