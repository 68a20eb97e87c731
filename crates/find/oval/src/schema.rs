//! The names that OVAL's schemas allow. A misspelled one would be passed over, or leave a default in
//! force, and could so turn a failure into a pass.

use stanchion_xml::{Element, Error};

use crate::Problem;
use crate::definitions::{Role, entities};
use crate::query::family;

/// A type of test. Each list of names has spaces between them.
struct Type {
    family: &'static str,
    name: &'static str,
    /// The entities of its object, which its states and items have too.
    sought: &'static str,
    /// The other entities of its states and items.
    found: &'static str,
    behaviors: &'static str,
}

const WALK: &str = "max_depth recurse recurse_direction recurse_file_system windows_view";

#[rustfmt::skip]
const TYPES: [Type; 24] = {
    const fn of([family, name, sought, found, behaviors]: [&'static str; 5]) -> Type {
        Type { family, name, sought, found, behaviors }
    }
    [
        of(["independent", "textfilecontent54", "filepath path filename pattern instance", "text subexpression line windows_view",
            "multiline singleline ignore_case max_depth recurse recurse_direction recurse_file_system windows_view"]),
        of(["independent", "environmentvariable58", "pid name", "value", ""]),
        of(["independent", "family", "", "family", ""]),
        of(["independent", "filehash58", "filepath path filename hash_type", "hash windows_view", WALK]),
        of(["independent", "variable", "var_ref", "value", ""]),
        of(["independent", "xmlfilecontent", "filepath path filename xpath", "value_of windows_view", WALK]),
        of(["independent", "yamlfilecontent", "filepath path filename content yamlpath", "value windows_view", WALK]),
        of(["unix", "file", "filepath path filename", "type group_id user_id a_time c_time m_time size suid sgid sticky \
            uread uwrite uexec gread gwrite gexec oread owrite oexec has_extended_acl", WALK]),
        of(["unix", "interface", "name", "type hardware_addr inet_addr broadcast_addr netmask flag", ""]),
        of(["unix", "password", "username", "password user_id group_id gcos home_dir login_shell last_login", ""]),
        of(["unix", "process58", "command_line pid", "exec_time ppid priority ruid scheduling_class start_time tty user_id \
            exec_shield loginuid posix_capability selinux_domain_label session_id", ""]),
        of(["unix", "shadow", "username", "password chg_lst chg_allow chg_req exp_warn exp_inact exp_date flag encrypt_method", ""]),
        of(["unix", "symlink", "filepath", "canonical_path", ""]),
        of(["unix", "sysctl", "name", "value", ""]),
        of(["unix", "uname", "", "machine_class node_name os_name os_release os_version processor_type", ""]),
        of(["linux", "dpkginfo", "name", "arch epoch release version evr", ""]),
        of(["linux", "inetlisteningservers", "protocol local_address local_port", "local_full_address program_name \
            foreign_address foreign_port foreign_full_address pid user_id", ""]),
        of(["linux", "partition", "mount_point", "device uuid fs_type mount_options total_space space_used space_left \
            space_left_for_unprivileged_users block_size", ""]),
        of(["linux", "rpminfo", "name", "arch epoch release version evr signature_keyid extended_name filepath", "filepaths"]),
        of(["linux", "rpmverifyfile", "name epoch version release arch filepath", "extended_name size_differs mode_differs \
            md5_differs filedigest_differs device_differs link_mismatch ownership_differs group_differs mtime_differs \
            capabilities_differ configuration_file documentation_file ghost_file license_file readme_file",
            "nolinkto nomd5 nosize nouser nogroup nomtime nomode nordev noconfigfiles noghostfiles nofiledigest nocaps"]),
        of(["linux", "selinuxboolean", "name", "current_status pending_status", ""]),
        of(["linux", "selinuxsecuritycontext", "filepath path filename pid", "user role type low_sensitivity low_category \
            high_sensitivity high_category rawlow_sensitivity rawlow_category rawhigh_sensitivity rawhigh_category", WALK]),
        of(["linux", "systemdunitdependency", "unit", "dependency", ""]),
        of(["linux", "systemdunitproperty", "unit property", "value", ""]),
    ]
};

/// By the role of the part that they are in.
fn attributes(role: Role) -> &'static str {
    match role {
        Role::Definition => "comment test_ref operator definition_ref negate applicability_check",
        Role::Test => {
            "id version comment check check_existence object_ref state_ref state_operator deprecated"
        }
        Role::Object | Role::State => {
            "id version datatype operation comment var_ref var_check entity_check check_existence operator action \
             set_operator name mask deprecated"
        }
        Role::Variable => {
            "id version comment datatype object_ref item_field var_ref record_field character delimiter pattern \
             substring_start substring_length arithmetic_operation format_1 format_2 glob_noescape hint operation \
             operator deprecated"
        }
    }
}

fn lists(names: &str, name: &str) -> bool {
    names.as_bytes().split(|&byte| byte == b' ').any(|listed| listed == name.as_bytes())
}

fn type_of(part: Element) -> Option<&'static Type> {
    let (name, _) = part.name().rsplit_once('_')?;
    TYPES.iter().find(|known| known.name == name).filter(|known| known.family == family(part))
}

/// The members of a part, without its notes and signature.
fn members(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    element.children().filter(|child| !matches!(child.name(), "notes" | "Signature"))
}

/// Refuses what OpenSCAP's validation would. A type that is not supported is an error when it is evaluated.
pub(crate) fn check(part: Element, role: Role) -> Result<(), Error> {
    if role == Role::Definition {
        only(part, &["metadata criteria"])?;
        return part.named("criteria").try_for_each(|criteria| check_attributes(criteria, attributes(role)));
    }
    check_attributes(part, attributes(role))?;
    match (role, type_of(part)) {
        (Role::Test, _) => only(part, &["object state"]),
        (Role::Variable, _) if part.name() == "constant_variable" => only(part, &["value"]),
        (Role::Object, Some(known)) => {
            only(
                part,
                &[known.sought, "set filter", if known.behaviors.is_empty() { "" } else { "behaviors" }],
            )?;
            part.named("behaviors").try_for_each(|stated| check_behaviors(stated, known.behaviors))?;
            let mut sets = part.descendants().filter(|inner| inner.name() == "set");
            sets.try_for_each(|set| only(set, &["set object_reference filter"]))
        }
        (Role::State, Some(known)) => {
            only(part, &[known.sought, known.found])?;
            entities(part).try_for_each(|entity| only(entity, &["field"]))
        }
        _ => Ok(()),
    }
}

fn only(holder: Element, allowed: &[&str]) -> Result<(), Error> {
    let Some(stray) = members(holder).find(|it| !allowed.iter().any(|names| lists(names, it.name()))) else {
        return Ok(());
    };
    let allowed: Vec<_> = allowed.iter().flat_map(|names| names.split_whitespace()).collect();
    let (holder, name) = (holder.name(), stray.name());
    Err(stray.error(format!("<{holder}> has no element named {name}, only: {}", allowed.join(", "))))
}

fn check_own_attributes(element: Element, known: &str) -> Result<(), Error> {
    let is_stray = |name: &str| !lists(known, name) && !name.contains(':') && name != "xmlns";
    match element.attributes().find(|(name, _)| is_stray(name)) {
        Some((name, _)) => Err(element.error(format!("<{}> has no attribute named {name}", element.name()))),
        None => Ok(()),
    }
}

fn check_attributes(element: Element, known: &str) -> Result<(), Error> {
    check_own_attributes(element, known)?;
    members(element).filter(|it| it.name() != "behaviors").try_for_each(|it| check_attributes(it, known))
}

/// The behaviors of a walk have words of their own, which the walk checks.
fn check_behaviors(stated: Element, known: &str) -> Result<(), Error> {
    check_own_attributes(stated, known)?;
    let is_flag = |value: &str| lists("true false 1 0", &value.trim().to_lowercase());
    match stated
        .attributes()
        .find(|(name, value)| lists(known, name) && !lists(WALK, name) && !is_flag(value))
    {
        Some((name, value)) => Err(stated.error(format!("{name}=\"{value}\" must be true or false"))),
        None => Ok(()),
    }
}

/// Whether items of the object can have these entities. Validation does not see a state of another type, nor
/// a wrong `item_field`, so published content may have them, and they spoil only the checks that they are in.
pub(crate) fn check_entities<'n>(
    object: Element,
    mut names: impl Iterator<Item = &'n str>,
) -> Result<(), Problem> {
    let Some(known) = type_of(object) else { return Ok(()) };
    match names.find(|name| !lists(known.sought, name) && !lists(known.found, name)) {
        Some(name) => Err(format!("the items of a {} have no entity named {name}", object.name())),
        None => Ok(()),
    }
}

/// For the objects that no collector is asked about.
pub(crate) fn check_supported(object: Element) -> Result<(), Problem> {
    let unsupported = || format!("the type {} ({}) is not supported", object.name(), family(object));
    type_of(object).filter(|_| object.name().ends_with("_object")).map(drop).ok_or_else(unsupported)
}
