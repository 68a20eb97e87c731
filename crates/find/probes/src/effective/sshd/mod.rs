//! sshd's configuration, read as sshd reads it.
//!
//! sshd reads it twice. At its start, the first value outside a `Match` block or under `Match all`
//! holds. For each connection, the first value in any block that matches then replaces that.

mod syntax;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use stanchion_model::node_rule::sshd_keyword;

use super::setting_line;
use crate::error::{ProbeError, Result};
use crate::files::{Root, glob};
use crate::programs;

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
    /// Reads sshd's configuration, starting from the file and options that its unit names.
    pub fn read(root: &Root) -> Result<Self> {
        let mut config = Self::default();
        let mut main_file = root.first_existing(&MAIN_FILES, true)?.map(str::to_owned);
        if let Some(service) = programs::sshd(root)? {
            for (option, value) in config_options(&service.arguments) {
                if option == 'f' {
                    let missing =
                        format!("sshd's unit names {value} as its configuration, which is not there");
                    root.find(value, true)?.ok_or(ProbeError::Read(missing))?;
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
        config.is_before_8_7 =
            program.and_then(|bytes| openssh_version(&bytes)).is_some_and(|found| found < (8, 7));
        Ok(config)
    }

    /// Adds the directives of one file and of those that it includes, inside the `outer` blocks.
    fn read_file(&mut self, root: &Root, path: String, outer: &Scope, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || self.files.len() >= MAX_FILES {
            let limits = format!("more than {MAX_DEPTH} deep, or name over {MAX_FILES} files");
            return Err(ProbeError::Limit(format!("{path}: sshd's Include lines go {limits}")));
        }
        root.reject_loop_or_fifo(&path)?;
        self.files.push(path.clone());
        let mut scope = outer.clone();
        for (text, number) in root.read_or_empty(&path)?.lines().zip(1..) {
            let source = format!("{path}:{number}");
            let refused = |error| ProbeError::Parse(format!("{source}: sshd refuses {error}"));
            let Some((keyword, arguments)) = syntax::parse(text).map_err(refused)? else { continue };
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
                        if includes_all_drop_ins(root, &pattern)? {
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

    /// Writes a line for each value that some connection can get.
    pub(super) fn listing(&self) -> String {
        let Some(main_file) = self.files.first() else { return String::new() };
        let mut listing = format!("# from {main_file}\n");
        if let Some((is_first, source)) = &self.drop_ins_first {
            listing += &setting_line("drop-ins", if *is_first { "first" } else { "late" }, source);
        }
        let is_old_prompts = |directive: &&Directive| OLD_PROMPTS.contains(&directive.keyword.as_str());
        let mut decided = HashSet::new();
        if self.is_before_8_7 {
            // The old setting is on by default, and then turns the new one on whatever that says.
            let old = self.directives.iter().find(is_old_prompts);
            if old.is_none_or(|directive| !directive.arguments[0].eq_ignore_ascii_case("no")) {
                let source = "ChallengeResponseAuthentication, before OpenSSH 8.7";
                listing += &setting_line(PROMPTS, "yes", source);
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
        let mut blocks = MatchBlocks::default();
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
                listing += &setting_line(&name, &syntax::value(&keyword, arguments).to_lowercase(), source);
            }
        }
        listing
    }
}

/// The `Match` conditions under which each keyword has been set, indexed by keyword and first condition.
#[derive(Default)]
struct MatchBlocks<'c>(HashMap<(String, &'c String), Vec<&'c BTreeSet<String>>>);

impl<'c> MatchBlocks<'c> {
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

fn includes_all_drop_ins(root: &Root, pattern: &str) -> Result<bool> {
    let Some((folder, "*.conf" | "*")) = pattern.rsplit_once('/') else { return Ok(false) };
    Ok(root.destination(folder)? == root.destination(DROP_IN_FOLDER)?)
}

/// Returns the `-f` and `-o` options of sshd's command line, with their values.
fn config_options(arguments: &[String]) -> Vec<(char, &str)> {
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

/// Returns the version in a release name such as `OpenSSH_8.0p1`. The program also names old clients, without
/// a `p`.
fn openssh_version(program: &[u8]) -> Option<(u32, u32)> {
    program.split(|byte| *byte == 0).find_map(|text| {
        let release = std::str::from_utf8(text.strip_prefix(b"OpenSSH_")?).ok()?;
        let (major, minor) = release.split_once('p')?.0.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    })
}
