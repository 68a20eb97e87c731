//! `textfilecontent54`.

use std::ops::Range;
use std::path::Path;

use stanchion_oval::{Matcher, Pattern, Problem, Query, Sink, Syntax, Value};

use super::Text;
use crate::Probes;
use crate::files::{located, supplied};
use crate::secrets::{Access, Screen};

const MAX_MATCHES: usize = 1_000_000;
/// Where the files of settings are that the scanner works out itself.
const DERIVED_FOLDER: &str = "/run/stanchion";
/// In those, this stands between a setting and the `FILE:LINE` that it came from.
const BEFORE_ORIGIN: &str = "  # ";

pub(super) struct Search<'q, 'd> {
    query: &'q Query<'d>,
    patterns: Vec<(Pattern, &'q Value<'static>)>,
    instance: &'q Matcher,
    /// Instance -1 is the last match.
    from_the_end: bool,
}

impl<'q, 'd> Search<'q, 'd> {
    pub fn new(query: &'q Query<'d>) -> Result<Self, Problem> {
        let syntax = Syntax {
            multiline: query.switch("multiline").unwrap_or(true),
            singleline: query.switch("singleline").unwrap_or(false),
            ignore_case: query.switch("ignore_case").unwrap_or(false),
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

    pub fn read(&self, probes: &Probes, text: &Text, sink: &mut Sink) -> Result<(), Problem> {
        let is_derived =
            text.path.starts_with(DERIVED_FOLDER) && supplied(probes.system, &text.path).is_some();
        for (pattern, stated) in &self.patterns {
            let matches = pattern.matches(&text.body, MAX_MATCHES)?;
            if matches.len() == MAX_MATCHES {
                return Err(format!("the pattern matches {MAX_MATCHES} times or more"));
            }
            let offset = if self.from_the_end { matches.len() as i64 + 1 } else { 0 };
            let mut lines = Lines { text: &text.body, offset: 0, number: 1 };
            for (instance, groups) in (1..).zip(matches) {
                if self.instance.accepts(&Value::Int(instance - offset))? {
                    // Groups that took no part are left out, as content written for OpenSCAP expects.
                    let groups: Vec<_> = groups.into_iter().flatten().collect();
                    let screen = Screen::new(self.query, text.access(probes));
                    let values = if is_derived {
                        groups.iter().map(|at| derived_value(probes, screen, text, at.clone())).collect()
                    } else {
                        values(screen, text, &groups)
                    };
                    // What is quoted in full can be searched for, by anyone who can read the file.
                    let needs_line = screen.access == Access::Private || values.iter().any(Value::is_secret);
                    let line = (needs_line && !is_derived).then(|| lines.of_match(&groups));
                    let item = located(&text.path).at_line(line);
                    let item = item.with("pattern", (*stated).clone()).with("instance", instance);
                    let mut values = values.into_iter();
                    sink.push(item.with_each("text", values.next()).with_each("subexpression", values));
                }
            }
        }
        Ok(())
    }
}

/// The whole match and then each group, as they may be shown.
fn values(screen: Screen, text: &Text, groups: &[Range<usize>]) -> Vec<Value<'static>> {
    let is_compared = |index| screen.vocabulary.compares(if index == 0 { "text" } else { "subexpression" });
    let decided: Vec<_> = groups
        .iter()
        .enumerate()
        .filter(|(index, _)| is_compared(*index))
        .map(|(_, at)| at.clone())
        .collect();
    groups.iter().map(|at| screen.excerpt(&text.body, at.clone(), &decided, text.secrets())).collect()
}

/// A derived line is one setting that a rule asked for. It is as public as the file that it came from.
fn derived_value(probes: &Probes, screen: Screen, text: &Text, at: Range<usize>) -> Value<'static> {
    let body = &text.body;
    let start = body[..at.start].rfind('\n').map_or(0, |newline| newline + 1);
    let line = body[start..].lines().next().unwrap_or_default();
    let private_length = line.rsplit_once(BEFORE_ORIGIN).map_or(0, |(setting, origin)| {
        let file = origin.rsplit_once(':').map_or(origin, |(file, _)| file);
        match Access::of_file(&probes.system.root, Path::new(file)) {
            Access::Public => 0,
            Access::Private => setting.len(),
        }
    });
    screen.excerpt_showing(body, at, Some(start + private_length..start + line.len()), text.secrets())
}

/// Counts lines from the last match on, so that a file is read once however many matches it has.
struct Lines<'t> {
    text: &'t str,
    offset: usize,
    number: usize,
}

impl Lines<'_> {
    /// Patterns swallow blank lines, and even whole sections, before the setting that they capture.
    fn of_match(&mut self, groups: &[Range<usize>]) -> usize {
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
