//! Node checks in OVAL.

use anyhow::{Context, ensure};
use stanchion_probes::{
    BOOT_SETTINGS, EMPTY_GROUPS, MODULE_SETTINGS, NODE_RULE_ID, SSHD_SETTINGS, places, sshd_keyword,
};
use stanchion_xml::Escaped;

use super::{Files, NodeCheck, OVAL, Setting, Text};
use crate::Rule;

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
    variables: String,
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
            NodeCheck { blocked_module: Some(name), .. } => self.blocked_module(name),
            _ => self.in_force(all.iter().filter_map(|rule| rule.node.as_ref()?.sysctl.as_ref())),
        };
        let platform = platform.map(|(name, criteria)| (name.clone(), self.definition(&name, criteria)));
        Ok((self.definition(&rule.title, criteria), platform))
    }

    fn files(
        &mut self,
        Files { paths, max_mode, owner, empty_group }: &Files,
        id: &str,
    ) -> anyhow::Result<(String, Platform)> {
        ensure!(
            max_mode.or(*owner).is_some() && !paths.is_empty(),
            "files needs paths, and a maxMode or an owner"
        );
        let owner = owner.map(|user| format!(r#"<unix:user_id datatype="int">{user}</unix:user_id>"#));
        let state =
            self.state(FILE, &(owner.unwrap_or_default() + &no_bits_beyond(max_mode.unwrap_or(0o7777))));
        let group_states = empty_group.then(|| self.empty_group_states());
        let (mut criteria, mut present) = (Vec::new(), Vec::new());
        for path in paths {
            let start = path.split('/').next().unwrap_or_default();
            ensure!(
                path.starts_with('/') || places().any(|place| place == start),
                "{path} must start with /, or with one of {}",
                places().collect::<Vec<_>>().join(", ")
            );
            // The probes read this as a rule's path, because of the object's id.
            let filepath = format!("<unix:filepath>{}</unix:filepath>", Escaped(path));
            let object = self.object(FILE, &filepath);
            criteria.push(self.test(FILE, ANY, &object, Some(&state)));
            present.push(self.test(FILE, SOME, &object, None));
            if let Some([closed_to_group, of_empty_group]) = &group_states {
                let filter = format!(r#"<filter action="exclude">{closed_to_group}</filter>"#);
                let open_to_group = self.object(FILE, &(filepath + &filter));
                criteria.push(self.test(FILE, ANY, &open_to_group, Some(of_empty_group)));
            }
        }
        Ok((logic("AND", criteria), Some((format!("with-files-for-{id}"), logic("OR", present)))))
    }

    /// The states of a file that gives its group no access, and of one whose group has no members.
    fn empty_group_states(&mut self) -> [String; 2] {
        let groups = self.lines(&format!("<ind:filepath>{EMPTY_GROUPS}</ind:filepath>"), r"^\d+$");
        let id = self.next_id("var");
        self.variables += &format!(
            "<local_variable id=\"{id}\" version=\"1\" datatype=\"int\" comment=\"groups without members\"><object_component object_ref=\"{groups}\" item_field=\"text\"/></local_variable>\n"
        );
        // With an access control list, the group's bits are those of the users that it names.
        let of_empty_group = format!(
            r#"<unix:group_id datatype="int" var_ref="{id}" var_check="at least one"/><unix:has_extended_acl datatype="boolean">false</unix:has_extended_acl>"#
        );
        [self.state(FILE, &no_bits_beyond(0o7717)), self.state(FILE, &of_empty_group)]
    }

    fn blocked_module(&mut self, name: &str) -> (String, Platform) {
        let file = format!("{MODULE_SETTINGS}{}", Escaped(name));
        (self.settings(&file, &regex::escape(name), SOME, Some("blocked")), None)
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
            criteria.push(self.search(&located(path)?, pattern.map_or("", |it| it), existence));
            let file = self.object(
                FILE,
                &format!(
                    "<unix:filepath>{}</unix:filepath>",
                    Escaped(&path.replace('\\', r"\\").replace('?', r"\?").replace('[', r"\["))
                ),
            );
            present.push(self.test(FILE, SOME, &file, None));
        }
        Ok(match forbid {
            Some(_) => (logic("AND", criteria), Some((format!("with-files-for-{id}"), logic("OR", present)))),
            None => (logic("OR", criteria), None),
        })
    }

    fn sshd(&mut self, Setting { name, allowed, default_is_allowed }: &Setting) -> (String, Platform) {
        let name = regex::escape(&sshd_keyword(name));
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
        let file = boot_setting(&setting.name);
        let set = self.settings(&file, &name, SOME, allowed);
        let unset = self.settings(&file, &name, NONE, None);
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
            let file = format!("<ind:filepath>{}</ind:filepath>", boot_setting(name));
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
        format!("{NODE_RULE_ID}:{kind}:{}", self.count)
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
        let Self { definitions, tests, objects, states, variables, .. } = self;
        // The schema allows no empty list.
        let variables =
            if variables.is_empty() { variables } else { format!("<variables>{variables}</variables>") };
        format!(
            r#"<oval_definitions xmlns="{OVAL}" xmlns:oval="http://oval.mitre.org/XMLSchema/oval-common-5" xmlns:ind="{OVAL}#independent" xmlns:unix="{OVAL}#unix" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<generator><oval:schema_version>5.11.2</oval:schema_version><oval:timestamp>1970-01-01T00:00:00</oval:timestamp></generator>
<definitions>{definitions}</definitions><tests>{tests}</tests><objects>{objects}</objects><states>{states}</states>{variables}
</oval_definitions>"#
        )
    }
}

fn boot_setting(name: &str) -> String {
    format!("{BOOT_SETTINGS}{}", Escaped(name))
}

fn no_bits_beyond(mode: u32) -> String {
    let forbidden = MODE_BITS.iter().enumerate().filter(|(bit, _)| mode & (0o4000 >> bit) == 0);
    forbidden.map(|(_, name)| format!(r#"<unix:{name} datatype="boolean">false</unix:{name}>"#)).collect()
}

fn pattern(element: &str, pattern: &str) -> String {
    format!(r#"<{element} operation="pattern match">{}</{element}>"#, Escaped(pattern))
}

/// A file, or the files in a folder that fit a name with `*`.
fn located(path: &str) -> anyhow::Result<String> {
    let parts = path
        .rsplit_once('/')
        .filter(|(folder, name)| path.starts_with('/') && !folder.contains('*') && !name.is_empty());
    let (folder, name) = parts
        .with_context(|| format!("{path} must start with /, name files, and have * only in its last part"))?;
    if !name.contains('*') {
        return Ok(format!("<ind:filepath>{}</ind:filepath>", Escaped(path)));
    }
    let folder = format!("<ind:path>{}</ind:path>", Escaped(if folder.is_empty() { "/" } else { folder }));
    Ok(folder + &pattern("ind:filename", &format!("^{}$", regex::escape(name).replace(r"\*", ".*"))))
}
