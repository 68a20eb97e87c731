//! `textfilecontent54`.

use stanchion_oval::{Matcher, Pattern, Problem, Query, Sink, Syntax, Value};

use super::Text;
use crate::files::located;

const MAX_MATCHES: usize = 1_000_000;

pub(super) struct Search<'q> {
    patterns: Vec<(Pattern, &'q Value<'static>)>,
    instance: &'q Matcher,
    /// Instance -1 is the last match.
    from_the_end: bool,
}

impl<'q> Search<'q> {
    pub fn new(query: &'q Query) -> Result<Self, Problem> {
        let syntax = Syntax {
            multiline: query.switch("multiline").unwrap_or(true),
            singleline: query.switch("singleline").unwrap_or(false),
            ignore_case: query.switch("ignore_case").unwrap_or(false),
        };
        let prepare = |stated: &'q Value<'static>| (Pattern::deferred(&stated.text(), syntax), stated);
        let instance = query.required("instance")?;
        Ok(Self {
            patterns: query.required("pattern")?.values().iter().map(prepare).collect(),
            instance,
            from_the_end: instance.values().iter().all(|value| value.text().trim().starts_with('-')),
        })
    }

    pub fn read(&self, text: &Text, sink: &mut Sink) -> Result<(), Problem> {
        for (pattern, stated) in &self.patterns {
            let matches = pattern.matches(&text.body, MAX_MATCHES)?;
            if matches.len() == MAX_MATCHES {
                return Err(format!("the pattern matches {MAX_MATCHES} times or more"));
            }
            let offset = if self.from_the_end { matches.len() as i64 + 1 } else { 0 };
            for (instance, groups) in (1..).zip(matches) {
                if self.instance.accepts(&Value::Int(instance - offset))? {
                    // Groups that took no part are left out, as content written for OpenSCAP expects.
                    let mut values = groups.into_iter().flatten().map(|at| text.value(at));
                    let item =
                        located(&text.path).with("pattern", (*stated).clone()).with("instance", instance);
                    sink.push(item.with_each("text", values.next()).with_each("subexpression", values));
                }
            }
        }
        Ok(())
    }
}
