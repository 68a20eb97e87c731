//! Decides how much of a line in a node's file may leave the node.

use stanchion_crds::node_files::setting_on;
use stanchion_oval::REDACTED;

const SAFE_VALUES: [&str; 9] = ["yes", "no", "true", "false", "on", "off", "none", "enabled", "disabled"];
/// A small number is no secret if its keyword has one of these in it.
const QUANTITIES: [&str; 8] = ["port", "max", "min", "num", "count", "interval", "time", "size"];

/// Redacts a line that any user of the node can read. It keeps plain words, numbers, paths and host names, and
/// hides everything else, such as quoted values and the arguments of options.
pub fn public_line(line: &str) -> String {
    let is_separator = |letter: char| letter.is_whitespace() || "=,;()[]".contains(letter);
    let mut redacted = String::new();
    let mut follows_option = false;
    for piece in line.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_shown = word.is_empty() || REDACTED.contains(word) || is_plain(word) && !follows_option;
        redacted.extend([if is_shown { word } else { REDACTED }, &piece[word.len()..]]);
        if !word.is_empty() {
            follows_option = is_shown && word.starts_with('-') && word.contains(['p', 'P', 'u']);
        }
    }
    redacted
}

/// Whether a word looks like part of a configuration, and not like a credential.
fn is_plain(word: &str) -> bool {
    let is_made_of =
        |others: &str| word.chars().all(|letter| letter.is_ascii_alphanumeric() || others.contains(letter));
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_lower_case = !word.contains(char::is_uppercase);
    match word.as_bytes() {
        // A longer one can be an option with its value attached, as in `-pSECRET`.
        [b'-', ..] => word.len() <= 2 || word.starts_with("--") && is_made_of("-") && digits == 0,
        [b'/', ..] => is_made_of("/._-*"),
        _ if digits == word.len() => digits <= 6,
        _ if digits == 0 => {
            word.len() <= 32 && is_made_of("._-*@%$+#:") && !word.trim_end_matches(':').contains(':')
        }
        _ => is_lower_case && word.contains('.') && is_made_of("._-/"),
    }
}

/// Redacts a line that other users cannot read. It keeps the keyword, and the value only if that cannot be a secret.
pub fn private_line(line: &str) -> String {
    let Some(setting) = setting_on(line) else {
        return if line.trim().is_empty() { line.into() } else { format!("# {REDACTED}") };
    };
    let is_separator = |letter: char| letter.is_whitespace() || letter == '=';
    let (keyword, rest) = setting.split_at(setting.find(is_separator).unwrap_or(setting.len()));
    let value = rest.trim_start_matches(is_separator);
    let is_keyword = keyword.len() <= 32
        && keyword.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        && keyword.bytes().filter(u8::is_ascii_digit).count() <= 2;
    if !is_keyword || value.is_empty() {
        return REDACTED.into();
    }
    let name = keyword.to_ascii_lowercase();
    let is_quantity = value.parse::<u16>().is_ok()
        && QUANTITIES.iter().any(|word| name.contains(word))
        && !["pass", "pin", "admin", "key", "secret", "token"].iter().any(|word| name.contains(word));
    if is_quantity || SAFE_VALUES.iter().any(|safe| safe.eq_ignore_ascii_case(value)) {
        setting.into()
    } else {
        format!("{}{REDACTED}", &setting[..setting.len() - value.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_line_keeps_its_settings_and_loses_its_credentials() {
        for plain in [
            "@database hard nofile 65536",
            "AllowGroups operators",
            "server 10.0.0.1 iburst",
            "Include /etc/ssh/site.d/*.conf",
            "net.ipv4.ip_forward = 1",
            "password = [redacted]",
        ] {
            assert_eq!(public_line(plain), plain);
        }
        for secret in [
            r#"*.* action(type="ommysql" uid="log" pwd="swordfish")"#,
            "backup ALL=(root) NOPASSWD: /usr/bin/mysqldump -uroot -pswordfish",
            "0 3 * * * root curl -u sync:swordfish https://files.example.org/",
            "0 3 * * * root sshpass -p swordfish ssh backup",
            "key 1 SHA1 swordfish42",
        ] {
            assert!(!public_line(secret).contains("swordfish"), "{}", public_line(secret));
        }
    }
}
