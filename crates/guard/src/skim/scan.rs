//! Finds the end of a JSON value, many bytes at a time. In a mask, bit N stands for a block's byte N.

use wide::{u8x16, u8x64};

/// The first `N` bytes, padded with spaces.
#[inline]
fn block<const N: usize>(text: &[u8]) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
        let mut padded = [b' '; N];
        padded[..text.len()].copy_from_slice(text);
        padded
    }
    text.first_chunk().copied().unwrap_or_else(|| padded(text))
}

/// Where the first quote, backslash or control character is, from `at` on.
#[inline]
pub fn special(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let bytes = u8x16::from_array(block(text.get(at..)?));
        match (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ')).to_bitmask() {
            0 => at += 16,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
}

/// The length of the string that `text` opens, with its quotes.
pub fn string(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at = special(text, at)?;
        match text.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

/// The length of the object or list that `text` opens. Only quotes and the count of brackets are checked.
pub fn container(text: &[u8]) -> Option<usize> {
    // What a block inherits from the one before.
    let (mut depth, mut starts_escaped, mut starts_quoted) = (1_usize, false, false);
    for at in (1..text.len()).step_by(64) {
        let bytes = u8x64::from_array(block(&text[at..]));
        let mut escaped = u64::from(starts_escaped);
        let mut backslashes = bytes.simd_eq(b'\\').to_bitmask() & !escaped;
        starts_escaped = false;
        while backslashes != 0 {
            let first = lowest(backslashes);
            (escaped, starts_escaped) = (escaped | first << 1, first >> 63 == 1);
            backslashes &= !(first | escaped);
        }
        // A byte is inside a string if an odd number of quotes come before it.
        let quotes = (bytes.simd_eq(b'"').to_bitmask() & !escaped) ^ u64::from(starts_quoted);
        let quoted = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, by| odd ^ odd << by);
        starts_quoted = quoted >> 63 == 1;

        // One bit is all that tells a square bracket from a brace.
        let braces = bytes | u8x64::splat(b'{' ^ b'[');
        let [opening, closing] = [b'{', b'}'].map(|brace| braces.simd_eq(brace).to_bitmask() & !quoted);
        // managedFields is mostly `{}`, which changes nothing.
        let empty = opening & closing >> 1;
        let mut brackets = (opening | closing) & !(empty | empty << 1);
        while brackets != 0 {
            depth = if lowest(brackets) & opening == 0 { depth - 1 } else { depth + 1 };
            if depth == 0 {
                return Some(at + brackets.trailing_zeros() as usize + 1);
            }
            brackets ^= lowest(brackets);
        }
    }
    None
}

fn lowest(mask: u64) -> u64 {
    mask & mask.wrapping_neg()
}
