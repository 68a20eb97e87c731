//! What the rest of a document does with each part, found by following references backwards.

use std::cell::OnceCell;

use stanchion_xml::Element;

use crate::definitions::{Part, is_vulnerability_or_patch, mark_with_dependencies};
use crate::schema::{Role, entities};
use crate::test::Test;

/// For each part, the parts that refer to it.
pub(super) struct Dependents<'p, 'd> {
    pub parts: &'p [Part<'d>],
    pub of: Vec<Vec<usize>>,
    vulnerability_inputs: OnceCell<Vec<bool>>,
    sign_test_inputs: OnceCell<Vec<bool>>,
}

impl<'p, 'd> Dependents<'p, 'd> {
    pub fn new(parts: &'p [Part<'d>]) -> Self {
        let mut of = vec![Vec::new(); parts.len()];
        for (index, part) in parts.iter().enumerate() {
            part.dependencies.iter().for_each(|&need| of[need].push(index));
        }
        Self { parts, of, vulnerability_inputs: OnceCell::new(), sign_test_inputs: OnceCell::new() }
    }

    pub fn feeds_vulnerability_or_patch(&self, index: usize) -> bool {
        let is_fault = |part: &Part| part.role == Role::Definition && is_vulnerability_or_patch(part.element);
        self.vulnerability_inputs.get_or_init(|| mark_with_dependencies(self.parts, is_fault))[index]
    }

    /// Whether a test that depends on this part compares with zero or with a negative number.
    pub fn feeds_sign_test(&self, index: usize) -> bool {
        let is_not_positive = |entity: Element| entity.text().trim().parse().is_ok_and(|n: f64| n <= 0.0);
        let tests_a_sign =
            |part: &Part| self.states_of(part).flat_map(|state| entities(state.element)).any(is_not_positive);
        self.sign_test_inputs.get_or_init(|| mark_with_dependencies(self.parts, tests_a_sign))[index]
    }

    pub fn of_part(&self, part: usize) -> impl Iterator<Item = &'p Part<'d>> {
        self.of[part].iter().map(|&reader| &self.parts[reader])
    }

    pub fn states_of(&self, part: &Part) -> impl Iterator<Item = &'p Part<'d>> {
        part.dependencies.iter().map(|&need| &self.parts[need]).filter(|need| need.role == Role::State)
    }

    /// Returns the states of an object's tests, or `None` if a set or variable needs all its items.
    pub fn states_if_only_tested(&self, object: usize) -> Option<Vec<&'d str>> {
        let states = self.of_part(object).flat_map(|test| self.states_of(test)).map(|state| state.id);
        self.of_part(object).all(|reader| reader.role == Role::Test).then(|| states.collect())
    }

    pub fn is_required_to_exist(&self, object: usize) -> bool {
        let tests = self.of_part(object).filter(|reader| reader.role == Role::Test);
        tests.filter_map(|test| Test::new(test.element).ok()).any(|test| !test.existence.holds(0))
    }

    /// Returns the names of the entities that an object, its filters or its tests' states mark with `mask`.
    pub fn masked_entities(&self, index: usize) -> Vec<&'d str> {
        let object = &self.parts[index];
        if object.role != Role::Object {
            return Vec::new();
        }
        let states = self.of_part(index).chain([object]).flat_map(|part| self.states_of(part));
        let is_masked = |element: Element| !matches!(element.flag("mask"), Ok(None | Some(false)));
        let entities = states.chain([object]).flat_map(|part| part.element.children());
        let masked = entities.filter(|entity| is_masked(*entity) || entity.children().any(is_masked));
        masked.map(Element::name).collect()
    }
}
