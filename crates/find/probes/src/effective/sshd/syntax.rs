//! One line of `sshd_config`, and what is known of its keywords.

const BLANKS: [char; 3] = [' ', '\t', '\r'];
const TIMES: [&str; 3] = ["clientaliveinterval", "logingracetime", "unusedconnectiontimeout"];
const NUMBERS: [&str; 5] = ["clientalivecountmax", "maxauthtries", "maxsessions", "port", "x11displayoffset"];
/// Each line adds to the earlier ones.
const LISTS: &str = "acceptenv allowgroups allowusers denygroups denyusers hostcertificate hostkey \
    listenaddress port subsystem";
/// A `Match` block can give these another value for a connection.
const PER_CONNECTION: &str = "acceptenv allowagentforwarding allowgroups allowstreamlocalforwarding \
    allowtcpforwarding allowusers authenticationmethods authorizedkeyscommand authorizedkeyscommanduser \
    authorizedkeysfile authorizedprincipalscommand authorizedprincipalscommanduser authorizedprincipalsfile \
    banner casignaturealgorithms channeltimeout chrootdirectory clientalivecountmax clientaliveinterval \
    denygroups denyusers disableforwarding exposeauthinfo forcecommand gatewayports gssapiauthentication \
    hostbasedacceptedalgorithms hostbasedauthentication hostbasedusesnamefrompacketonly ignorerhosts ipqos \
    kbdinteractiveauthentication kerberosauthentication loglevel maxauthtries maxsessions pamservicename \
    passwordauthentication permitemptypasswords permitlisten permitopen permitrootlogin permittty \
    permittunnel permituserrc pubkeyacceptedalgorithms pubkeyauthentication pubkeyauthoptions rdomain \
    refuseconnection rekeylimit revokedkeys setenv streamlocalbindmask streamlocalbindunlink \
    trustedusercakeys unusedconnectiontimeout x11displayoffset x11forwarding x11uselocalhost";

/// Names the part of a line that sshd refuses.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct SyntaxError(&'static str);

/// Whether each line with this keyword adds to the earlier ones.
pub(super) fn is_list(keyword: &str) -> bool {
    LISTS.split(' ').any(|known| known == keyword)
}

/// Whether a `Match` block can change this keyword for a connection.
pub(super) fn is_per_connection(keyword: &str) -> bool {
    PER_CONNECTION.split(' ').any(|known| known == keyword)
}

/// Splits a line into its keyword, in lower case, and its arguments. Returns `None` for a comment.
pub(super) fn parse(line: &str) -> Result<Option<(String, Vec<String>)>, SyntaxError> {
    if line.starts_with('\u{feff}') {
        return Err(SyntaxError("a byte-order mark"));
    }
    let line = line.trim_ascii();
    let line = line.strip_prefix('=').unwrap_or(line).trim_start_matches(BLANKS);
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let (keyword, rest) = line.split_at(line.find([' ', '\t', '\r', '=', '"']).unwrap_or(line.len()));
    let (keyword, rest) = match rest.strip_prefix('"') {
        Some(quoted) => {
            let Some((inside, rest)) = quoted.split_once('"') else { return Ok(None) };
            (format!("{keyword}{inside}"), rest)
        }
        None => {
            let rest = rest.trim_start_matches(BLANKS);
            (keyword.to_owned(), rest.strip_prefix('=').unwrap_or(rest))
        }
    };
    match split_arguments(rest)? {
        arguments if arguments.is_empty() => Err(SyntaxError("a keyword without a value")),
        arguments => Ok(Some((keyword.to_lowercase(), arguments))),
    }
}

fn split_arguments(text: &str) -> Result<Vec<String>, SyntaxError> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '#' if word.is_none() => break,
            ' ' | '\t' if quote.is_none() => words.extend(word.take()),
            '\\' => {
                let is_escape =
                    |next: &char| matches!(next, '\'' | '"' | '\\') || (*next == ' ' && quote.is_none());
                word.get_or_insert_default().push(characters.next_if(is_escape).unwrap_or('\\'));
            }
            '"' | '\'' if quote.is_none() => (quote, word) = (Some(character), word.or(Some(String::new()))),
            _ if quote == Some(character) => quote = None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    if quote.is_some() { Err(SyntaxError("a quote that is not closed")) } else { Ok(words) }
}

/// Returns the value as `sshd -T` prints it, with times in seconds and numbers without padding.
pub(super) fn value(keyword: &str, arguments: &[String]) -> String {
    let written = arguments.join(" ");
    let number = match keyword {
        _ if TIMES.contains(&keyword) => seconds(&written),
        _ if NUMBERS.contains(&keyword) => written.parse().ok(),
        _ => None,
    };
    number.map_or(written, |number| number.to_string())
}

/// Reads a time such as `90` or `1h30m`.
fn seconds(time: &str) -> Option<u32> {
    let mut total: u32 = 0;
    for part in time.to_lowercase().split_inclusive(|unit: char| unit.is_ascii_alphabetic()) {
        let count = part.trim_end_matches(|unit: char| unit.is_ascii_alphabetic());
        let unit = match &part[count.len()..] {
            "" | "s" => 1,
            "m" => 60,
            "h" => 3600,
            "d" => 86_400,
            "w" => 604_800,
            _ => return None,
        };
        // Recent versions accept a fraction of a second, and drop it.
        let count = count.split_once('.').filter(|_| unit == 1).map_or(count, |(whole, _)| whole);
        total = total.checked_add(count.parse::<u32>().ok()?.checked_mul(unit)?)?;
    }
    Some(total).filter(|_| !time.is_empty())
}
