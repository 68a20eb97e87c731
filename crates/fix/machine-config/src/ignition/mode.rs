//! Validates file modes. JSON has no octal numbers, so `mode: 440` means 0670, which its author did not intend.

use crate::Invalid;

/// No file needs the sticky bit, and 600, 644 and 755 all have it when they are read as decimal.
const STICKY: u32 = 0o1000;
const SET_GID: u32 = 0o2000;
const SET_UID: u32 = 0o4000;

/// Refuses a mode that is out of range, or that looks like octal digits written as a decimal number.
pub fn check(mode: u32) -> Result<(), Invalid> {
    let meant = u32::from_str_radix(&mode.to_string(), 8).ok();
    let advice = match meant.filter(|meant| *meant <= 0o7777 && owner_has_most_access(*meant)) {
        Some(meant) if !is_ordinary(mode) => format!("; write 0{meant:o} as {meant}"),
        _ if mode > 0o7777 || mode & STICKY != 0 => ", which is no mode for a file; write 0644 as 420".into(),
        _ => return Ok(()),
    };
    Err(Invalid(format!("mode {mode} is 0{mode:o} in octal{advice}")))
}

fn owner_group_others(mode: u32) -> [u32; 3] {
    [mode >> 6 & 7, mode >> 3 & 7, mode & 7]
}

fn owner_has_most_access(mode: u32) -> bool {
    let [owner, group, others] = owner_group_others(mode);
    (group | others) & !owner == 0
}

/// Whether people give files this mode on purpose.
fn is_ordinary(mode: u32) -> bool {
    let [owner, group, others] = owner_group_others(mode);
    // Nobody may write without reading, and whoever may write a program may also run it.
    let is_coherent = |class: u32| class & 2 == 0 || (class & 4 != 0 && class & 1 == owner & 1);
    // A set-id bit is for a program that somebody other than its owner runs.
    let is_shared_program = (group | others) & 1 != 0;
    mode & !0o6777 == 0
        && owner_has_most_access(mode)
        && [owner, group, others].into_iter().all(is_coherent)
        && (mode & (SET_UID | SET_GID) == 0 || is_shared_program)
}
