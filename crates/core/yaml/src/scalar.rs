//! Decides whether a scalar is text, a number, a boolean or null.

/// How a scalar was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// It may be a number, a boolean or null.
    Plain,
    /// It is quoted, a block, or tagged `!!str`, so it is text whatever it looks like.
    Text,
    /// It is tagged `!!binary`.
    Base64,
}

/// The value of a plain scalar that is not text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typed {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Typed {
    /// Types a plain scalar as Kubernetes does: `yes` is true and `0644` is octal. Text gives `None`.
    pub fn yaml_1_1(text: &str) -> Option<Self> {
        match text {
            "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Some(Self::Bool(true)),
            "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Some(Self::Bool(false)),
            _ => Self::keyword(text).or_else(|| Self::number_1_1(text)),
        }
    }

    /// Types a plain scalar by YAML 1.2's core schema: `yes` is text and `0644` is decimal.
    pub fn yaml_1_2(text: &str) -> Option<Self> {
        let integer = prefixed_integer(text, &[("0o", 8), ("0x", 16)]).or_else(|| text.parse().ok());
        let float = || text.parse().ok().filter(|_| text.contains(|letter: char| letter.is_ascii_digit()));
        Self::keyword(text).or(integer.map(Self::Int)).or_else(|| float().map(Self::Float))
    }

    /// Reads the words that mean the same in both versions of YAML.
    fn keyword(text: &str) -> Option<Self> {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Some(Self::Null),
            "true" | "True" | "TRUE" => Some(Self::Bool(true)),
            "false" | "False" | "FALSE" => Some(Self::Bool(false)),
            _ => None,
        }
    }

    fn number_1_1(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if !unsigned.trim_start_matches('.').starts_with(|letter: char| letter.is_ascii_digit()) {
            return None;
        }
        let (unsigned, sign) = (unsigned.replace('_', ""), if text.starts_with('-') { -1 } else { 1 });
        match prefixed_integer(&unsigned, &[("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)]) {
            Some(magnitude) => Some(Self::Int(magnitude * sign)),
            None => {
                let magnitude = unsigned.parse::<f64>().ok().filter(|magnitude| magnitude.is_finite())?;
                Some(Self::Float(magnitude * sign as f64))
            }
        }
    }
}

/// Parses an unsigned integer in the radix of the first prefix that fits it.
fn prefixed_integer(text: &str, radixes: &[(&str, u32)]) -> Option<i64> {
    radixes.iter().find_map(|&(prefix, radix)| {
        // The standard library would take a sign after the prefix, and read the range `0-3` as a number.
        let digits = text.strip_prefix(prefix).filter(|digits| !digits.starts_with(['-', '+']))?;
        i64::from_str_radix(digits, radix).ok()
    })
}
