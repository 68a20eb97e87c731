//! The `textfilecontent54` probe.

use std::ops::Range;
use std::path::Path;

use stanchion_oval::{Matcher, Pattern, Query, Sink, Syntax, Value};

use super::Text;
use crate::System;
use crate::error::{ProbeError, Result};
use crate::files::item_for_path;
use crate::secrets::{Access, Redactor};

const MAX_MATCHES: usize = 1_000_000;
/// The folder of the settings files that the scanner derives itself.
const DERIVED_FOLDER: &str = "/run/stanchion";
/// In a derived file, this separates a setting from the `FILE:LINE` that it came from.
const BEFORE_ORIGIN: &str = "  # ";

pub(super) struct Search<'q, 'd> {
    query: &'q Query<'d>,
    patterns: Vec<(Pattern, &'q Value<'static>)>,
    instance: &'q Matcher,
    /// Instance -1 is the last match.
    from_the_end: bool,
}

impl<'q, 'd> Search<'q, 'd> {
    pub fn new(query: &'q Query<'d>) -> Result<Self> {
        let syntax = Syntax {
            multiline: query.behavior_flag("multiline").unwrap_or(true),
            singleline: query.behavior_flag("singleline").unwrap_or(false),
            ignore_case: query.behavior_flag("ignore_case").unwrap_or(false),
        };
        let prepare = |stated: &'q Value<'static>| (Pattern::deferred(&stated.text(), syntax), stated);
        let instance = query.required("instance")?;
        Ok(Self {
            query,
            patterns: query.required("pattern")?.values().iter().map(prepare).collect(),
            instance,
            from_the_end: instance.values().iter().all(|value| value.text().trim().starts_with('-')),
        })
    }

    /// Adds an item for each match in the text whose instance number the query selects.
    pub fn read(&self, system: &System, text: &Text, sink: &mut Sink) -> Result<()> {
        let is_derived = text.path.starts_with(DERIVED_FOLDER) && system.supplied_file(&text.path).is_some();
        for (pattern, stated) in &self.patterns {
            let matches = pattern.matches(&text.body, MAX_MATCHES)?;
            if matches.len() == MAX_MATCHES {
                return Err(ProbeError::Limit(format!("the pattern matches {MAX_MATCHES} times or more")));
            }
            let offset = if self.from_the_end { matches.len() as i64 + 1 } else { 0 };
            let mut lines = LineCounter { text: &text.body, offset: 0, number: 1 };
            for (instance, groups) in (1..).zip(matches) {
                if self.instance.accepts(&Value::Int(instance - offset))? {
                    // Groups that took no part are left out, as content written for OpenSCAP expects.
                    let groups: Vec<_> = groups.into_iter().flatten().collect();
                    let redactor = Redactor::new(self.query, text.access(system));
                    let values = if is_derived {
                        groups.iter().map(|at| derived_value(system, redactor, text, at.clone())).collect()
                    } else {
                        redact_groups(redactor, text, &groups)
                    };
                    // The line number is needed only when redaction leaves too little text to search the file
                    // for.
                    let needs_line =
                        redactor.access == Access::Private || values.iter().any(Value::is_secret);
                    let line = (needs_line && !is_derived).then(|| lines.line_of_match(&groups));
                    let item = item_for_path(&text.path).at_line(line);
                    let item = item.with("pattern", (*stated).clone()).with("instance", instance);
                    let mut values = values.into_iter();
                    sink.push(item.with_each("text", values.next()).with_each("subexpression", values));
                }
            }
        }
        Ok(())
    }
}

/// Returns the whole match and then each group, redacted.
fn redact_groups(redactor: Redactor, text: &Text, groups: &[Range<usize>]) -> Vec<Value<'static>> {
    let is_compared = |index| redactor.vocabulary.compares(if index == 0 { "text" } else { "subexpression" });
    let compared = (0..groups.len()).filter(|&index| is_compared(index));
    let compared: Vec<_> = compared.map(|index| groups[index].clone()).collect();
    groups.iter().map(|at| redactor.excerpt(&text.body, at.clone(), &compared, text.secrets())).collect()
}

/// Redacts part of a line of a derived file, which is as public as the file that its setting came from.
fn derived_value(system: &System, redactor: Redactor, text: &Text, at: Range<usize>) -> Value<'static> {
    let body = &text.body;
    let start = body[..at.start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = body[start..].lines().next().unwrap_or_default();
    let private_length = line.rsplit_once(BEFORE_ORIGIN).map_or(0, |(setting, origin)| {
        let file = origin.rsplit_once(':').map_or(origin, |(file, _)| file);
        match Access::of_file(&system.root, Path::new(file)) {
            Access::Public => 0,
            Access::Private => setting.len(),
        }
    });
    redactor.excerpt_showing(body, at, Some(start + private_length..start + line.len()), text.secrets())
}

/// Counts lines from the last match on, so that a file is read once however many matches it has.
struct LineCounter<'t> {
    text: &'t str,
    offset: usize,
    number: usize,
}

impl LineCounter<'_> {
    /// Returns the line of the first capture, because a match can begin many lines before the setting.
    fn line_of_match(&mut self, groups: &[Range<usize>]) -> usize {
        let Some(at) = groups.get(1).or(groups.first()) else { return self.number };
        let start = at.start + self.text[at.clone()].find(|c: char| !c.is_whitespace()).unwrap_or(0);
        let newlines = |stretch: Range<usize>| self.text[stretch].matches('\n').count();
        self.number = if start < self.offset {
            self.number - newlines(start..self.offset)
        } else {
            self.number + newlines(self.offset..start)
        };
        self.offset = start;
        self.number
    }
}
