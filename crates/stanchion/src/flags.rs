//! Parsers for the values of flags that several commands have.

use std::time::Duration;

use anyhow::{Context, ensure};

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<jiff::SignedDuration>()?.try_into()?)
}

pub fn bounded_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = duration(text)?;
    ensure!((1..=365 * 86_400).contains(&duration.as_secs()), "it must be between a second and a year");
    Ok(duration)
}

pub fn variable_assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as var_name=value")?;
    Ok((name.replace('-', "_"), value.to_owned()))
}
