//! sshd's configuration, read as sshd reads it.
//!
//! sshd reads it twice. At its start, the first value outside a `Match` block or under `Match all`
//! holds. For each connection, the first value in any block that matches then replaces that.

mod syntax;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use stanchion_model::node_rule::sshd_keyword;
use stanchion_oval::Problem;

use super::line;
use crate::files::{Root, glob};
use crate::layout::units;

const MAIN_FILES: [&str; 2] = ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"];
const DROP_IN_FOLDER: &str = "/etc/ssh/sshd_config.d";
/// sshd's own limit.
const MAX_DEPTH: usize = 16;
/// Files that include each other several times would otherwise take exponential time.
const MAX_FILES: usize = 4096;
const PROMPTS: &str = "kbdinteractiveauthentication";
const OLD_PROMPTS: [&str; 2] = ["challengeresponseauthentication", "skeyauthentication"];

/// The conditions of the `Match` lines above a setting. `None` outside any block; empty for `Match all`.
type Scope = Option<BTreeSet<String>>;

struct Directive {
    /// As it is written, in lower case.
    keyword: String,
    arguments: Vec<String>,
    scope: Scope,
    source: String,
}

#[derive(Default)]
pub(crate) struct Config {
    /// The main file, then those that it includes. Empty without an sshd.
    pub files: Vec<String>,
    directives: Vec<Directive>,
    /// Whether the drop-in folder is read before any setting, and the line that decided it.
    drop_ins_first: Option<(bool, String)>,
    /// Before OpenSSH 8.7, ChallengeResponseAuthentication is a setting of its own.
    is_before_8_7: bool,
}

impl Config {
    pub fn read(root: &Root) -> Result<Self, Problem> {
        let mut config = Self::default();
        let mut main_file = None;
        for path in MAIN_FILES.into_iter().rev() {
            main_file = root.find(path.as_ref(), true)?.map(|_| path.to_owned()).or(main_file);
        }
        if let Some(service) = units::sshd(root)? {
            for (option, value) in options(&service.arguments) {
                if option == 'f' {
                    root.find(value.as_ref(), true)?.ok_or_else(|| {
                        format!("sshd's unit names {value} as its configuration, which is not there")
                    })?;
                    main_file = Some(value.to_owned());
                } else if let Ok(Some((keyword, arguments))) = syntax::parse(value) {
                    let source = "sshd's command line".to_owned();
                    config.directives.push(Directive { keyword, arguments, scope: None, source });
                }
            }
        }
        let Some(main_file) = main_file else { return Ok(Self::default()) };
        config.read_file(root, main_file, &None, 0)?;
        let program = root.read("/usr/sbin/sshd").ok().flatten();
        config.is_before_8_7 = program.and_then(|bytes| version(&bytes)).is_some_and(|found| found < (8, 7));
        Ok(config)
    }

    fn read_file(&mut self, root: &Root, path: String, outer: &Scope, depth: usize) -> Result<(), Problem> {
        if depth > MAX_DEPTH || self.files.len() >= MAX_FILES {
            return Err(format!(
                "{path}: sshd's Include lines go more than {MAX_DEPTH} deep, or name over {MAX_FILES} files"
            ));
        }
        root.refuse_a_trap(path.as_ref())?;
        self.files.push(path.clone());
        let mut scope = outer.clone();
        for (text, number) in root.read_text(&path)?.unwrap_or_default().lines().zip(1..) {
            let parsed =
                syntax::parse(text).map_err(|fault| format!("{path}:{number}: sshd refuses {fault}"));
            let Some((keyword, arguments)) = parsed? else { continue };
            let source = format!("{path}:{number}");
            if keyword != "include" {
                self.drop_ins_first.get_or_insert_with(|| (false, source.clone()));
            }
            match keyword.as_str() {
                "match" => {
                    let condition = Some(arguments.join(" ")).filter(|all| !all.eq_ignore_ascii_case("all"));
                    scope = Some(outer.iter().flatten().cloned().chain(condition).collect());
                }
                "include" => {
                    for pattern in arguments {
                        let pattern = Path::new("/etc/ssh").join(pattern).to_string_lossy().into_owned();
                        if names_every_drop_in(root, &pattern)? {
                            self.drop_ins_first.get_or_insert_with(|| (true, source.clone()));
                        }
                        for included in glob::expand(root, &pattern)? {
                            self.read_file(root, included, &scope, depth + 1)?;
                        }
                    }
                }
                _ => self.directives.push(Directive { keyword, arguments, scope: scope.clone(), source }),
            }
        }
        Ok(())
    }

    pub fn host_keys(&self) -> impl Iterator<Item = &String> {
        let named = self.directives.iter().filter(|directive| sshd_keyword(&directive.keyword) == "hostkey");
        named.flat_map(|directive| &directive.arguments)
    }

    /// The values that some connection can get.
    pub(super) fn listing(&self) -> String {
        let Some(main_file) = self.files.first() else { return String::new() };
        let mut listing = format!("# from {main_file}\n");
        if let Some((is_first, source)) = &self.drop_ins_first {
            listing += &line("drop-ins", if *is_first { "first" } else { "late" }, source);
        }
        let is_old_prompts = |directive: &&Directive| OLD_PROMPTS.contains(&directive.keyword.as_str());
        let mut decided = HashSet::new();
        if self.is_before_8_7 {
            // The old setting is on by default, and then turns the new one on whatever that says.
            let old = self.directives.iter().find(is_old_prompts);
            if old.is_none_or(|directive| !directive.arguments[0].eq_ignore_ascii_case("no")) {
                let source = "ChallengeResponseAuthentication, before OpenSSH 8.7";
                listing += &line(PROMPTS, "yes", source);
                decided.insert(PROMPTS.to_owned());
            }
        }
        let mut directives: Vec<_> = self.directives.iter().collect();
        // Blocks come first, because they replace what is set outside them.
        directives.sort_by_key(|directive| {
            let replaces =
                directive.scope.is_some() && syntax::is_per_connection(&sshd_keyword(&directive.keyword));
            (!replaces, self.is_before_8_7 && is_old_prompts(directive))
        });
        let mut blocks = Blocks::default();
        let mut replaced_lists = HashSet::new();
        for Directive { keyword, arguments, scope, source } in directives {
            let keyword = sshd_keyword(keyword);
            let conditions = scope.as_ref().filter(|conditions| !conditions.is_empty());
            let holds = match conditions {
                _ if syntax::is_list(&keyword) => {
                    if scope.is_some() && conditions.is_none() && syntax::is_per_connection(&keyword) {
                        replaced_lists.insert(keyword.clone());
                    }
                    scope.is_some() || !replaced_lists.contains(&keyword)
                }
                Some(conditions) => !decided.contains(&keyword) && blocks.is_first(&keyword, conditions),
                None => decided.insert(keyword.clone()),
            };
            if holds {
                let name = if conditions.is_some() { format!("match {keyword}") } else { keyword.clone() };
                listing += &line(&name, &syntax::value(&keyword, arguments).to_lowercase(), source);
            }
        }
        listing
    }
}

/// The conditions under which each keyword has been set so far, filed under one of them.
#[derive(Default)]
struct Blocks<'c>(HashMap<(String, &'c String), Vec<&'c BTreeSet<String>>>);

impl<'c> Blocks<'c> {
    /// Whether some connection that meets these conditions has no value for the keyword yet.
    fn is_first(&mut self, keyword: &str, conditions: &'c BTreeSet<String>) -> bool {
        let mut earlier =
            conditions.iter().filter_map(|one| self.0.get(&(keyword.to_owned(), one))).flatten();
        let is_first = !earlier.any(|wider| wider.is_subset(conditions));
        if let Some(one) = conditions.first().filter(|_| is_first) {
            self.0.entry((keyword.to_owned(), one)).or_default().push(conditions);
        }
        is_first
    }
}

fn names_every_drop_in(root: &Root, pattern: &str) -> Result<bool, Problem> {
    let Some((folder, "*.conf" | "*")) = pattern.rsplit_once('/') else { return Ok(false) };
    Ok(root.destination(folder.as_ref())? == root.destination(DROP_IN_FOLDER.as_ref())?)
}

/// The `-f` and `-o` options of sshd's command line, with their values.
fn options(arguments: &[String]) -> Vec<(char, &str)> {
    const WITH_A_VALUE: [char; 11] = ['C', 'E', 'b', 'c', 'f', 'g', 'h', 'k', 'o', 'p', 'u'];
    let (mut found, mut words) = (Vec::new(), arguments.iter());
    while let Some(word) = words.next() {
        let Some(at) = word.find(WITH_A_VALUE).filter(|_| word.starts_with('-')) else { continue };
        let attached = Some(&word[at + 1..]).filter(|value| !value.is_empty());
        let value = attached.or_else(|| words.next().map(String::as_str));
        found.extend(word[at..].chars().next().filter(|option| matches!(option, 'f' | 'o')).zip(value));
    }
    found
}

/// The version in a release name such as `OpenSSH_8.0p1`. The program also names old clients, without a `p`.
fn version(program: &[u8]) -> Option<(u32, u32)> {
    program.split(|byte| *byte == 0).find_map(|text| {
        let release = std::str::from_utf8(text.strip_prefix(b"OpenSSH_")?).ok()?;
        let (major, minor) = release.split_once('p')?.0.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    })
}
