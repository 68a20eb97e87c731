//! Local accounts. Name services such as LDAP are not asked.

use std::collections::HashMap;

use stanchion_oval::{Item, Problem, Query, Sink, Value};

use crate::Probes;
use crate::probes::{Answer, select};
use crate::secrets::{Access, Screen, is_name};

/// Calls `each` with the columns of every entry, and its password as it may be shown.
fn entries(
    probes: &Probes,
    path: &str,
    mut each: impl FnMut(&[&str], Value<'static>),
) -> Result<(), Problem> {
    let Some(text) = probes.text(path)? else { return Ok(()) };
    let mut start = 0;
    for line in text.body.split('\n') {
        let columns: Vec<_> = line.split(':').collect();
        if let [name, password, ..] = columns[..]
            && !name.trim_start().starts_with('#')
        {
            let at = start + name.len() + 1;
            each(&columns, text.value(at..at + password.len()));
        }
        start += line.len() + 1;
    }
    Ok(())
}

pub(crate) fn password(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let mut items = Vec::new();
    // The comment column is free text.
    let screen = Screen::new(query, Access::Private);
    let is_public = probes.text("/etc/passwd")?.is_some_and(|text| text.access(probes) == Access::Public);
    let path = |column: &str| if is_public { name_or_path(column) } else { screen.setting("", column) };
    entries(probes, "/etc/passwd", |columns, password| {
        let column = |index| columns.get(index).copied().unwrap_or("");
        // The C library skips such a line too, so it is no account.
        let (Ok(user), Ok(group)) = (column(2).parse::<i64>(), column(3).parse::<i64>()) else { return };
        let item = Item::default().with("username", name_or_path(column(0))).with("password", password);
        let item =
            item.with("user_id", user).with("group_id", group).with("gcos", screen.setting("", column(4)));
        items.push(item.with("home_dir", path(column(5))).with("login_shell", path(column(6))));
    })?;
    select(query, sink, items)
}

pub(crate) fn shadow(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    const NUMBERS: [&str; 7] =
        ["chg_lst", "chg_allow", "chg_req", "exp_warn", "exp_inact", "exp_date", "flag"];
    let mut items = Vec::new();
    entries(probes, "/etc/shadow", |columns, password| {
        let mut item = Item::default().with("username", name_or_path(columns[0])).with("password", password);
        for (index, name) in NUMBERS.into_iter().enumerate() {
            item =
                item.with(name, columns.get(index + 2).and_then(|text| text.parse().ok()).unwrap_or(-1_i64));
        }
        items.push(item.with_each("encrypt_method", hash_method(columns[1])));
    })?;
    select(query, sink, items)
}

fn name_or_path(column: &str) -> Value<'static> {
    if is_name(column) { column.into() } else { Value::from(column).concealed() }
}

/// Only the methods that OVAL has a name for.
fn hash_method(password: &str) -> Option<&'static str> {
    let hash = password.trim_start_matches('!');
    let prefixes = [
        ("_", "BSDi"),
        ("$1$", "MD5"),
        ("$2", "Blowfish"),
        ("$md5", "Sun MD5"),
        ("$5$", "SHA-256"),
        ("$6$", "SHA-512"),
    ];
    let named = prefixes.into_iter().find(|(prefix, _)| hash.starts_with(prefix)).map(|(_, method)| method);
    named.or_else(|| (hash.len() == 13 && !hash.starts_with(['$', '*'])).then_some("DES"))
}

/// The ids of the users in `/etc/passwd`, or of the groups in `/etc/group`. rpm-ostree systems keep
/// the accounts of their packages in a file of the same name under `/usr/lib`.
pub(crate) fn ids_by_name(probes: &Probes, file: &str) -> Result<HashMap<String, u32>, Problem> {
    let mut ids = HashMap::from([("root".to_owned(), 0)]);
    for folder in ["/etc", "/usr/lib"] {
        entries(probes, &format!("{folder}/{file}"), |columns, _| {
            if let Some(id) = columns.get(2).and_then(|id| id.parse().ok()) {
                ids.entry(columns[0].to_owned()).or_insert(id);
            }
        })?;
    }
    Ok(ids)
}
