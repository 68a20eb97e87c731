//! The OVAL definitions that a plan needs, gathered so that they can be evaluated together.

use jiff::Timestamp;
use stanchion_oval::{Bindings, Collector, Definition, Definitions, Evaluation};
use stanchion_xml::{Element, Error};

#[derive(Default)]
pub(crate) struct Library<'c> {
    documents: Vec<Definitions<'c>>,
    /// A document, and values for its external variables. There is one for each document unless
    /// rules give one variable different values.
    sessions: Vec<(usize, Bindings)>,
}

/// One definition, as some rule or platform asks it.
#[derive(Clone, Copy)]
pub(crate) struct Question<'c> {
    pub session: usize,
    pub definition: Definition<'c>,
}

/// An evaluation for each session that was asked anything.
pub(crate) struct Answers<'c>(pub Vec<(usize, Evaluation<'c>)>);

impl<'c> Library<'c> {
    /// The definition of that id in the document, or with `None` all of its definitions.
    pub fn questions(
        &mut self,
        root: Element<'c>,
        id: Option<&str>,
        bindings: &Bindings,
    ) -> Result<Vec<Question<'c>>, Error> {
        let document = match self.documents.iter().position(|known| known.root() == root) {
            Some(index) => index,
            None => {
                self.documents.push(Definitions::new(root)?);
                self.documents.len() - 1
            }
        };
        let agrees = |bound: &Bindings| {
            bindings.iter().all(|(name, value)| bound.get(name).is_none_or(|v| v == value))
        };
        let session =
            self.sessions.iter().position(|(of, bound)| *of == document && agrees(bound)).unwrap_or_else(
                || {
                    self.sessions.push((document, Bindings::new()));
                    self.sessions.len() - 1
                },
            );
        self.sessions[session].1.extend(bindings.clone());
        let definitions = &self.documents[document];
        let ask = |definition| Question { session, definition };
        Ok(match id {
            Some(id) => definitions.get(id).map(ask).into_iter().collect(),
            None => definitions.all().map(ask).collect(),
        })
    }

    fn by_session(&self, questions: &[Question<'c>]) -> impl Iterator<Item = (usize, Vec<Definition<'c>>)> {
        let asked_of =
            |session| questions.iter().filter(|q| q.session == session).map(|q| q.definition).collect();
        (0..self.sessions.len())
            .map(move |session| (session, asked_of(session)))
            .filter(|(_, asked): &(_, Vec<_>)| !asked.is_empty())
    }

    /// The OVAL that the questions need. Refuses missing and circular references.
    pub fn needed_by(&self, questions: &[Question<'c>]) -> Result<Vec<Element<'c>>, Error> {
        let needed =
            |(session, asked): (usize, Vec<_>)| self.documents[self.sessions[session].0].needed_by(&asked);
        Ok(self.by_session(questions).map(needed).collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub fn answer(
        &self,
        questions: &[Question<'c>],
        collector: &dyn Collector,
        now: Timestamp,
    ) -> Result<Answers<'c>, Error> {
        let evaluate = |(session, asked): (usize, Vec<_>)| {
            let (document, bindings) = &self.sessions[session];
            Ok((session, Evaluation::run(&self.documents[*document], &asked, bindings, collector, now)?))
        };
        self.by_session(questions).map(evaluate).collect::<Result<_, _>>().map(Answers)
    }
}

impl<'c> Answers<'c> {
    pub fn of(&self, question: Question) -> Option<&Evaluation<'c>> {
        self.0.iter().find(|(session, _)| *session == question.session).map(|(_, evaluation)| evaluation)
    }
}
