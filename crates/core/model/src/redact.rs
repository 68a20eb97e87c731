//! Takes credentials out of messages. Libraries quote their input when they refuse it.

const REDACTED: &str = "[redacted]";

/// A message without the logins and queries of its URLs, and without the strings that a decoder quotes.
pub fn message(text: &str) -> String {
    let words = text.split_inclusive(char::is_whitespace);
    without_quoted_strings(&words.map(without_url_credentials).collect::<String>())
}

/// As [`message`], for text in which an address may have no scheme, as in `user:password@registry/image`.
pub fn addresses(text: &str) -> String {
    let without_login = |word: &str| {
        // An image's digest follows an `@` too.
        let is_digest = |at: usize| ["@sha256:", "@sha512:"].iter().any(|mark| word[at..].starts_with(mark));
        let end = word.rmatch_indices('@').map(|(at, _)| at).find(|at| !is_digest(*at));
        match end.filter(|end| word[..*end].contains(':') && !word.contains("://")) {
            Some(end) => {
                let quotes = word.len() - word.trim_start_matches(['\'', '"']).len();
                format!("{}{REDACTED}{}", &word[..quotes], &word[end..])
            }
            None => word.to_owned(),
        }
    };
    message(&text.split_inclusive(char::is_whitespace).map(without_login).collect::<String>())
}

fn without_url_credentials(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    // People do not escape the slashes and at signs in their passwords, so the last `@` counts.
    let is_login = |login: &str| login.contains(':') || !login.contains('/');
    let mut signs = rest.rmatch_indices('@').map(|(at, _)| at);
    let end = signs.find(|at| !rest[*at..].starts_with("@sha256:")).filter(|at| is_login(&rest[..*at]));
    let (login, rest) = end.map_or(("", rest), |end| (REDACTED, &rest[end..]));
    match rest.split_once('?') {
        // A signed address has its credentials in the query.
        Some((address, query)) if query.contains('=') => {
            let kept = query.trim_end().trim_end_matches([')', '"', '\'', ':', ',', ';', '.']).len();
            format!("{scheme}://{login}{address}?{REDACTED}{}", &query[kept..])
        }
        _ => format!("{scheme}://{login}{rest}"),
    }
}

/// serde says `invalid type: string "hunter2", expected a map`.
fn without_quoted_strings(text: &str) -> String {
    const OPENING: &str = ": string \"";
    let (mut safe, mut rest) = (String::new(), text);
    while let Some((before, quoted)) = rest.split_once(OPENING) {
        safe += before;
        if !before.ends_with("invalid type") && !before.ends_with("invalid value") {
            safe += OPENING;
            rest = quoted;
            continue;
        }
        let mut is_escaped = false;
        let end = quoted.find(|character| {
            let closes = character == '"' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            closes
        });
        safe += ": a string";
        rest = end.map_or("", |end| &quoted[end + 1..]);
    }
    safe + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_its_credentials() {
        for (said, expected) in [
            ("at https://ana:p@s/s@host:1/a failed", "at https://[redacted]@host:1/a failed"),
            ("proxy \"socks5://token@host\"", "proxy \"socks5://[redacted]@host\""),
            ("GET (https://host/a?X-Signature=1&b=2): no", "GET (https://host/a?[redacted]): no"),
            (r#"invalid type: string "a\"b\\", expected a map"#, "invalid type: a string, expected a map"),
            (r#"invalid value: string "cut off"#, "invalid value: a string"),
        ] {
            assert_eq!(message(said), expected);
        }
        for harmless in ["oidc:ana@example.org may not\n", "see https://host/@ana", "oci://r:1/a@sha256:00"] {
            assert_eq!(message(harmless), harmless);
        }
    }

    #[test]
    fn an_image_loses_its_login_and_keeps_its_digest() {
        assert_eq!(addresses("'ana:pw@r.example/a@sha256:00'"), "'[redacted]@r.example/a@sha256:00'");
        assert_eq!(addresses("r.example:5000/a:1@sha256:00"), "r.example:5000/a:1@sha256:00");
    }
}
