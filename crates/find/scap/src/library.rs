//! Collects the OVAL definitions that a plan needs, so that they can be evaluated together.

use itertools::Itertools;
use jiff::Timestamp;
use stanchion_model::Evidence;
use stanchion_oval::{Bindings, Collector, Definition, Definitions, Evaluation, Outcome};
use stanchion_xml::{Element, Error};

/// The OVAL documents that a plan uses.
#[derive(Default)]
pub(crate) struct Library<'c> {
    documents: Vec<Definitions<'c>>,
    /// Each session is a document's index and the values of its external variables. A document has one
    /// session, unless rules give the same variable different values.
    sessions: Vec<(usize, Bindings)>,
}

/// An OVAL definition that a rule or platform needs, and the session to evaluate it in.
#[derive(Clone, Copy)]
pub(crate) struct Query<'c> {
    pub session: usize,
    pub definition: Definition<'c>,
}

/// The evaluation of each session that had any query, with that session's index.
pub(crate) struct Evaluations<'c>(pub Vec<(usize, Evaluation<'c>)>);

impl<'c> Library<'c> {
    /// Registers a document with these variable bindings. Returns a query for the definition with this id,
    /// or for every definition if `id` is `None`.
    pub fn queries(
        &mut self,
        root: Element<'c>,
        id: Option<&str>,
        bindings: &Bindings,
    ) -> Result<Vec<Query<'c>>, Error> {
        let known = self.documents.iter().position(|known| known.root() == root);
        let document = known.unwrap_or(self.documents.len());
        if known.is_none() {
            self.documents.push(Definitions::new(root)?);
        }
        let agrees = |bound: &Bindings| {
            bindings.iter().all(|(name, value)| bound.get(name).is_none_or(|v| v == value))
        };
        let existing = self.sessions.iter().position(|(index, bound)| *index == document && agrees(bound));
        let session = existing.unwrap_or_else(|| {
            self.sessions.push((document, Bindings::new()));
            self.sessions.len() - 1
        });
        self.sessions[session].1.extend(bindings.clone());
        let definitions = &self.documents[document];
        let to_query = |definition| Query { session, definition };
        Ok(match id {
            Some(id) => definitions.get(id).map(to_query).into_iter().collect(),
            None => definitions.all().map(to_query).collect(),
        })
    }

    fn by_session(queries: &[Query<'c>]) -> impl Iterator<Item = (usize, Vec<Definition<'c>>)> {
        let pairs = queries.iter().map(|query| (query.session, query.definition));
        pairs.into_group_map().into_iter().sorted_by_key(|(session, _)| *session)
    }

    /// Returns the OVAL elements that the queries need. Fails on a missing or circular reference.
    pub fn needed_by(&self, queries: &[Query<'c>]) -> Result<Vec<Element<'c>>, Error> {
        let needed =
            |(session, wanted): (usize, Vec<_>)| self.documents[self.sessions[session].0].needed_by(&wanted);
        Ok(Self::by_session(queries).map(needed).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Evaluates the queries against the system that `collector` reads.
    pub fn evaluate(
        &self,
        queries: &[Query<'c>],
        collector: &dyn Collector,
        now: Timestamp,
    ) -> Result<Evaluations<'c>, Error> {
        let evaluate = |(session, wanted): (usize, Vec<_>)| {
            let (document, bindings) = &self.sessions[session];
            Ok((session, Evaluation::run(&self.documents[*document], &wanted, bindings, collector, now)?))
        };
        Self::by_session(queries).map(evaluate).collect::<Result<_, _>>().map(Evaluations)
    }
}

impl<'c> Evaluations<'c> {
    pub fn of(&self, query: Query) -> Option<&Evaluation<'c>> {
        self.0.iter().find(|(session, _)| *session == query.session).map(|(_, evaluation)| evaluation)
    }

    /// Returns a query's OVAL result, which is an error if it was not evaluated.
    pub fn outcome(&self, query: Query) -> Outcome {
        self.of(query).map_or(Outcome::Error, |evaluation| evaluation.outcome(query.definition.id))
    }

    /// Returns the tests that decided a query. `wanted` is the result that would make its rule pass.
    pub fn evidence(&self, query: Query, wanted: bool) -> Vec<Evidence> {
        self.of(query).map_or_else(Vec::new, |found| found.evidence(query.definition.id, wanted))
    }
}
