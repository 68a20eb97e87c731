//! Groups without members, such as `shadow` and `ssh_keys`, which exist for a set-group-ID program.

use std::collections::BTreeSet;

use stanchion_oval::Problem;

use crate::files::Root;

pub(super) fn empty(root: &Root) -> Result<String, Problem> {
    // Image-based distributions keep their own accounts under /usr.
    let read = |name: &str| -> Result<String, Problem> {
        let vendor = root.read_text(format!("/usr/lib/{name}"))?.unwrap_or_default();
        Ok(root.read_text(format!("/etc/{name}"))?.unwrap_or_default() + "\n" + &vendor)
    };
    Ok(empty_groups(&read("passwd")?, &read("group")?).iter().map(|id| format!("{id}\n")).collect())
}

fn empty_groups(passwd: &str, group: &str) -> BTreeSet<u32> {
    let (mut known, mut with_members) = (BTreeSet::new(), BTreeSet::new());
    for line in group.lines() {
        if let [_, _, id, members] = line.split(':').collect::<Vec<_>>()[..]
            && let Ok(id) = id.parse::<u32>()
        {
            known.insert(id);
            if members.split(',').any(|member| !matches!(member.trim(), "" | "root")) {
                with_members.insert(id);
            }
        }
    }
    for line in passwd.lines() {
        if let [_, _, user, primary_group, ..] = line.split(':').collect::<Vec<_>>()[..]
            && user != "0"
        {
            with_members.extend(primary_group.parse::<u32>());
        }
    }
    // Root's own group counts as empty, though some distributions put `sync` and `halt` in it.
    known.difference(&with_members).copied().chain([0]).collect()
}
