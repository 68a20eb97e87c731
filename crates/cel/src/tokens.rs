//! From text to tokens.

use std::sync::Arc;

use crate::Value;

/// Longer ones first.
const SYMBOLS: [&str; 24] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")",
    "[", "]", "{", "}",
];

#[derive(Clone, Debug)]
pub(crate) enum Token<'s> {
    /// A name or a symbol.
    Word(&'s str),
    Literal(Value),
    /// Apart from other literals, since the least integer fits only together with its sign.
    Integer(u64),
    End,
}

/// A problem, and the byte at which it is.
pub(crate) type Mistake = (String, usize);

/// Each token, with the byte at which it starts.
pub(crate) fn split(source: &str) -> Result<Vec<(Token<'_>, usize)>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while !rest.is_empty() {
        let at = source.len() - rest.len();
        let length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else {
            let (token, length) = first(rest).map_err(|problem| (format!("Syntax error: {problem}"), at))?;
            tokens.push((token, at));
            length
        };
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, source.trim_end().len()));
    Ok(tokens)
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn first(text: &str) -> Result<(Token<'_>, usize), &'static str> {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        return number(text).ok_or("this is not a number that fits 64 bits");
    }
    let (word, rest) = text.split_at(word_length(text));
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br", "rb"].contains(&&*word.to_lowercase()) {
        let (value, length) = quoted(rest, word.contains(['r', 'R']), word.contains(['b', 'B']))?;
        return Ok((Token::Literal(value), word.len() + length));
    }
    let symbol = || SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol));
    let word = if word.is_empty() { symbol().ok_or("this character has no meaning here")? } else { word };
    Ok((Token::Word(word), word.len()))
}

fn number(text: &str) -> Option<(Token<'_>, usize)> {
    let is_hexadecimal = text.starts_with("0x");
    let mut length = word_length(text);
    for joints in [&['.'][..], &['+', '-']] {
        let may_join = !is_hexadecimal && (joints == ['.'] || text[..length].ends_with(['e', 'E']));
        if let Some(more) = text[length..].strip_prefix(joints)
            && may_join
            && more.starts_with(|c: char| c.is_ascii_digit())
        {
            length += 1 + word_length(more);
        }
    }
    let written = &text[..length];
    let whole = |digits: &str| match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => digits.parse().ok(),
    };
    let token = match written.strip_suffix(['u', 'U']) {
        Some(digits) => Token::Literal(Value::Uint(whole(digits)?)),
        None if is_hexadecimal || !written.contains(['.', 'e', 'E']) => Token::Integer(whole(written)?),
        None => Token::Literal(Value::Double(written.parse().ok()?)),
    };
    Some((token, length))
}

fn quoted(text: &str, is_raw: bool, is_bytes: bool) -> Result<(Value, usize), &'static str> {
    let quote = ["\"\"\"", "'''"].into_iter().find(|quote| text.starts_with(quote)).unwrap_or(&text[..1]);
    let (mut bytes, mut rest) = (Vec::new(), &text[quote.len()..]);
    while !rest.starts_with(quote) {
        let next = rest.chars().next().filter(|&c| c != '\n' || quote.len() == 3);
        let mut character = next.ok_or("this text has no closing quote")?;
        rest = &rest[character.len_utf8()..];
        if character == '\\' && !is_raw {
            let length;
            (character, length) = escape(rest).ok_or("this text has an unknown escape; try r'...'")?;
            rest = &rest[length..];
            if is_bytes && length <= 3 {
                bytes.push(character as u8);
                continue;
            }
        }
        bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    let value = match is_bytes {
        true => Value::Foreign(Arc::new(bytes.into())),
        false => (*String::from_utf8_lossy(&bytes)).into(),
    };
    Ok((value, text.len() - rest.len() + quote.len()))
}

/// What follows a backslash, and its length.
fn escape(text: &str) -> Option<(char, usize)> {
    let code = |from: usize, to: usize, radix| {
        Some((char::from_u32(u32::from_str_radix(text.get(from..to)?, radix).ok()?)?, to))
    };
    let plain = match text.chars().next()? {
        'x' | 'X' => return code(1, 3, 16),
        'u' => return code(1, 5, 16),
        'U' => return code(1, 9, 16),
        '0'..='3' => return code(0, 3, 8),
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        itself @ ('\\' | '?' | '"' | '\'' | '`') => itself,
        _ => return None,
    };
    Some((plain, 1))
}
