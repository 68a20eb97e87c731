//! Secrets that are known by their shape or their name. They are withheld wherever they are.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use stanchion_oval::{Pattern, REDACTED, Value};

/// Ends the name of a setting whose value is secret.
const SECRET_NAME: &str =
    r"(?i:password(?:_in)?|passphrase|\bpwd|secret|token|api_?key|authtok|bindpw|key-data|access_?key)";

/// In each pattern the first group is the secret.
static ANYWHERE: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    compile(&[
        r#"(\$(?:1|2[abxy]?|5|6|7|y|gy|sha1|md5|apr1|argon2\w*)\$[^\s:"']+)"#,
        r#"(grub\.pbkdf2\.[^\s"']+)"#,
        r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|\z)",
        &format!(r#"{SECRET_NAME}["']?[ \t]*[=:][ \t]*("[^"\n]+|'[^'\n]+|[^\s"'][^\n]*)"#),
        r"(?im)^[ \t]*(?:bindpw|rootpw|r[ow]community6?)[ \t]+([^\n]+)",
        // Not a PAM line, which begins with the same word.
        r"(?m)\bpassword[ \t]+(?!requi|sufficient|optional|include|substack|\[)(\S+)[ \t]*$",
        r"://[^\s/:@]*:(\S+)@",
        r"://([^\s/:@]+)@",
    ])
});
/// The password column, unless it only says that there is no password.
static IN_ACCOUNT_FILES: LazyLock<Vec<Pattern>> =
    LazyLock::new(|| compile(&[r"(?m)^[^:\n]*:(?!(?:x|[!*]*|!locked|\*LK\*|\*NP\*)(?::|$))([^:\n]+)"]));
static IN_PASSWORD_HISTORY: LazyLock<Vec<Pattern>> = LazyLock::new(|| compile(&[r"(?m)([^:\n]+)$"]));
static NAMES_A_SECRET: LazyLock<Vec<Pattern>> = LazyLock::new(|| compile(&[&format!("{SECRET_NAME}$")]));

static IS_A_SECRET: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    compile(&[r#"kind["']?[ \t]*:[ \t]*["']?(?:Secret|SecretList|EncryptionConfiguration)\b"#])
});

fn matches_any(patterns: &[Pattern], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text, 1).map_or(true, |found| !found.is_empty()))
}

pub(crate) fn names_a_secret(name: &str) -> bool {
    matches_any(&NAMES_A_SECRET, name)
}

fn compile(patterns: &[&str]) -> Vec<Pattern> {
    patterns.iter().map(|pattern| Pattern::new(pattern).expect("a valid pattern")).collect()
}

/// The secrets of a text.
pub(crate) struct Secrets {
    /// In order and without overlaps.
    stretches: Vec<Range<usize>>,
    /// Whether the text is a list of users or groups.
    pub(super) is_of_accounts: bool,
}

impl Secrets {
    pub fn in_file(path: &Path, text: &str) -> Self {
        if is_secret_resource(path) || matches_any(&IS_A_SECRET, text) {
            return Self::everything(text);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split(['-', '.', '~']).next();
        let is_of_accounts = matches!(stem, Some("shadow" | "gshadow" | "passwd" | "group"));
        let particular: &[Pattern] = match stem {
            _ if is_of_accounts => &IN_ACCOUNT_FILES,
            Some("htpasswd") => &IN_ACCOUNT_FILES,
            Some("opasswd") => &IN_PASSWORD_HISTORY,
            _ => &[],
        };
        Self { is_of_accounts, ..Self::find(ANYWHERE.iter().chain(particular), text) }
    }

    pub fn in_text(text: &str) -> Self {
        Self::find(ANYWHERE.iter(), text)
    }

    fn everything(text: &str) -> Self {
        Self::at(std::iter::once(0..text.len()).collect())
    }

    fn find<'p>(patterns: impl Iterator<Item = &'p Pattern>, text: &str) -> Self {
        let mut found = Vec::new();
        for pattern in patterns {
            let Ok(matches) = pattern.matches(text, usize::MAX) else { return Self::everything(text) };
            found.extend(matches.into_iter().filter_map(|groups| groups.get(1)?.clone()));
        }
        Self::at(found)
    }

    pub fn at(mut found: Vec<Range<usize>>) -> Self {
        found.sort_by_key(|secret| secret.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        Self { stretches: found, is_of_accounts: false }
    }

    /// The secrets that lie at least partly inside `at`.
    pub fn touching(&self, at: &Range<usize>) -> impl Iterator<Item = &Range<usize>> {
        let first = self.stretches.partition_point(|secret| secret.end <= at.start);
        self.stretches[first..].iter().take_while(|secret| secret.start < at.end && !at.is_empty())
    }

    /// A stretch of the text, which shows no part of any secret.
    pub fn value(&self, text: &str, at: Range<usize>) -> Value<'static> {
        let real = Value::from(&text[at.clone()]);
        let (mut shown, mut from) = (String::new(), at.start);
        for secret in self.touching(&at) {
            shown += &text[from..secret.start.max(from)];
            shown += REDACTED;
            from = secret.end.min(at.end);
        }
        if shown.is_empty() {
            real
        } else {
            Value::Secret { real: Box::new(real), shown: (shown + &text[from..at.end]).into() }
        }
    }
}

/// Whether this is where Kubernetes Secrets are saved. A filtered one no longer says what it is.
pub(crate) fn is_secret_resource(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let segments = path.split_once("/api/v1/").map(|(_, resource)| resource.split(['/', '?', '#']));
    segments.is_some_and(|mut segments| segments.any(|segment| segment == "secrets"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(path: &str, text: &str) -> String {
        Secrets::in_file(Path::new(path), text).value(text, 0..text.len()).to_string()
    }

    #[test]
    fn hides_secrets_and_nothing_else() {
        for (path, text, expected) in [
            ("/etc/shadow-", "a:DESHASH123456:1:\nb:!!:2:\nc::3:", "a:[redacted]:1:\nb:!!:2:\nc::3:"),
            ("/root/ks.cfg", "rootpw $6$salt$hash --lock", "rootpw [redacted]"),
            ("/boot/user.cfg", "GRUB2_PASSWORD=grub.pbkdf2.sha512.1.AB", "GRUB2_PASSWORD=[redacted]"),
            (
                "/k",
                "-----BEGIN EC PRIVATE KEY-----\nAB\n-----END",
                "-----BEGIN EC PRIVATE KEY-----[redacted]-----END",
            ),
            ("/etc/dnf.conf", "proxy=http://ana:pw@proxy", "proxy=http://ana:[redacted]@proxy"),
            ("/r/api/v1/namespaces/a/secrets/b#12", "[\"x\"]", "[redacted]"),
            (
                "/etc/pam.d/su",
                "password requisite pam_unix.so use_authtok",
                "password requisite pam_unix.so use_authtok",
            ),
            ("/etc/ssh/sshd_config", "PasswordAuthentication=no", "PasswordAuthentication=no"),
        ] {
            assert_eq!(shown(path, text), expected);
        }
    }

    #[test]
    fn hides_a_capture_from_inside_a_secret() {
        let text = "root:$6$salt$hash:1:";
        let salt = Secrets::in_file(Path::new("/etc/shadow"), text).value(text, 8..12);
        assert_eq!((salt.to_string().as_str(), &*salt.text()), (REDACTED, "salt"));
    }
}
