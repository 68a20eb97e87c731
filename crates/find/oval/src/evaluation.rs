use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use stanchion_xml::{Element, Error};

use crate::definitions::{Part, Role, entities, finds_a_fault, needed_by_any};
use crate::logic::Quantifier;
use crate::object::failed;
use crate::query::Uses;
use crate::room::Room;
use crate::state::State;
use crate::test::{Test, Tested};
use crate::variable::{Sources, Variables};
use crate::{
    Collection, Collector, Definition, Definitions, Flag, Item, Outcome, Problem, Value, schedule, schema,
};

/// Sets and variables can share members, so following every use could take exponential time.
const MAX_USES_FOLLOWED: usize = 16;

/// The values of external variables, by id.
pub type Bindings = BTreeMap<String, Vec<String>>;

/// Some definitions of one document, evaluated with one set of external values.
pub struct Evaluation<'d> {
    pub(crate) root: Element<'d>,
    pub(crate) now: Timestamp,
    pub(crate) parts: Vec<Part<'d>>,
    pub(crate) variables: Variables<'d>,
    states: HashMap<&'d str, Arc<State<'d>>>,
    pub(crate) objects: HashMap<&'d str, Collection>,
    pub(crate) elements: HashMap<&'d str, Element<'d>>,
    pub(crate) tests: HashMap<&'d str, Tested<'d>>,
    pub(crate) definitions: HashMap<&'d str, Option<Criterion<'d>>>,
    pub(crate) room: Room,
}

/// A node of a definition's criteria.
pub(crate) struct Criterion<'d> {
    pub kind: CriterionKind<'d>,
    pub negate: bool,
    /// After negation.
    pub outcome: Outcome,
}

pub(crate) enum CriterionKind<'d> {
    Criteria(Quantifier, Vec<Criterion<'d>>),
    Test(&'d str),
    Definition(&'d str),
}

impl<'d> Evaluation<'d> {
    /// Fails only on faults in the document. What cannot be read from the system is an outcome.
    pub fn run(
        definitions: &Definitions<'d>,
        wanted: &[Definition<'d>],
        bindings: &Bindings,
        collector: &dyn Collector,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let parts = definitions.parts(wanted)?;
        let mut evaluation = Self {
            root: definitions.root(),
            now,
            parts: Vec::new(),
            variables: Variables::default(),
            states: HashMap::default(),
            objects: HashMap::default(),
            elements: parts.iter().map(|part| (part.id, part.element)).collect(),
            tests: HashMap::default(),
            definitions: HashMap::default(),
            room: Room::for_evaluation(),
        };
        let readers = Readers::new(&parts);
        let (mut done, mut uncollected) = (vec![false; parts.len()], vec![false; parts.len()]);
        loop {
            let mut ready = Vec::new();
            for (index, part) in parts.iter().enumerate() {
                if done[index] || part.needs.iter().any(|&need| !done[need]) {
                    continue;
                }
                if schedule::is_probed(part) {
                    ready.push(index);
                } else {
                    evaluation.compute(index, &readers, bindings)?;
                    uncollected[index] = evaluation.settle_if_uncollected(part, &uncollected);
                    done[index] = true;
                }
            }
            let batch = schedule::next_batch(&parts, &ready);
            if batch.is_empty() {
                break;
            }
            evaluation.collect(&batch, &readers, collector);
            for index in batch {
                uncollected[index] = evaluation.settle_if_uncollected(&parts[index], &uncollected);
                done[index] = true;
            }
        }
        evaluation.spread_masks(&readers);
        Ok(Self { parts, ..evaluation })
    }

    /// The `oval_definitions` element.
    pub fn document(&self) -> Element<'d> {
        self.root
    }

    /// [`Outcome::NotEvaluated`] for a definition that was not asked for.
    pub fn outcome(&self, definition: &str) -> Outcome {
        match self.definitions.get(definition) {
            Some(Some(criteria)) => criteria.outcome,
            _ => Outcome::NotEvaluated,
        }
    }

    pub(crate) fn state(&self, id: &str) -> Result<Arc<State<'d>>, Problem> {
        self.states.get(id).cloned().ok_or_else(|| format!("there is no state {id}"))
    }

    fn compute(&mut self, index: usize, readers: &Readers<'_, 'd>, bindings: &Bindings) -> Result<(), Error> {
        let Part { id, element, role, .. } = readers.parts[index];
        match role {
            Role::Variable => {
                let Self { variables, objects, elements, now, .. } = &*self;
                let sources = Sources {
                    variables,
                    objects,
                    elements,
                    bindings,
                    now: *now,
                    is_sign_tested: &|| readers.test_the_sign(index),
                    room: Room::for_variable(),
                };
                let kept = sources.variable(id, element).and_then(|(datatype, values)| {
                    self.room.take(values.iter().map(Value::weight).sum()).map(|()| (datatype, values))
                });
                self.variables.insert(id, kept);
            }
            Role::State => {
                self.states.insert(id, Arc::new(State::new(element, &self.variables)?));
            }
            Role::Object => self.store(id, self.computed(element), &readers.masks(index)),
            Role::Test => {
                let test = Test::new(element)?;
                let states: Vec<_> = test.states.iter().filter_map(|id| self.state(id).ok()).collect();
                let object = test.object.and_then(|id| self.elements.get(id));
                let named = states.iter().flat_map(|state| state.entity_names());
                let unfit =
                    object.and_then(|object| schema::check_entities(*object, named).err()).map(failed);
                let collection = unfit.as_ref().or_else(|| self.objects.get(test.object?));
                self.tests.insert(id, test.run(collection, &states));
            }
            Role::Definition => {
                let criteria =
                    element.child("criteria").map(|criteria| self.criterion(criteria)).transpose()?;
                self.definitions.insert(id, criteria);
            }
        }
        Ok(())
    }

    /// Whether a part rests on something that the target cannot show. An object that failed for that
    /// reason is then not collected either, which makes its tests unknown and not errors.
    fn settle_if_uncollected(&mut self, part: &Part, uncollected: &[bool]) -> bool {
        let inherited = part.needs.iter().any(|&need| uncollected[need]);
        let Some(collection) = self.objects.get_mut(part.id) else { return inherited };
        if inherited && collection.flag == Flag::Error {
            collection.flag = Flag::NotCollected;
        }
        collection.flag == Flag::NotCollected
    }

    fn criterion(&self, element: Element<'d>) -> Result<Criterion<'d>, Error> {
        let (outcome, kind) = match element.name() {
            "criterion" => {
                let id = element.required("test_ref")?;
                (self.tests.get(id).map_or(Outcome::Error, |tested| tested.outcome), CriterionKind::Test(id))
            }
            "extend_definition" => {
                let id = element.required("definition_ref")?;
                (self.outcome(id), CriterionKind::Definition(id))
            }
            "criteria" => {
                let operator = element.choice("operator", Quantifier::OPERATORS)?.unwrap_or(Quantifier::All);
                let inner: Vec<_> = entities(element).map(|e| self.criterion(e)).collect::<Result<_, _>>()?;
                (operator.of(inner.iter().map(|c| c.outcome)), CriterionKind::Criteria(operator, inner))
            }
            other => return Err(element.error(format!("<{other}> does not belong in criteria"))),
        };
        let negate = element.flag("negate")?.unwrap_or(false);
        Ok(Criterion { kind, negate, outcome: outcome.negated_if(negate) })
    }

    fn collect(&mut self, batch: &[usize], readers: &Readers<'_, 'd>, collector: &dyn Collector) {
        let (mut asked, mut queries) = (Vec::new(), Vec::new());
        for &index in batch {
            let part = &readers.parts[index];
            match self.query(part.element) {
                Ok(mut query) => {
                    let states = readers.only_states(index).filter(|_| schedule::walks(part));
                    query.judged_by =
                        states.and_then(|ids| ids.iter().map(|id| self.state(id).ok()).collect());
                    query.must_exist = readers.need_to_exist(index);
                    query.uses = self.uses(index, readers);
                    queries.push(query);
                    asked.push(index);
                }
                Err(settled) => self.store(part.id, settled, &[]),
            }
        }
        for ((index, query), mut collection) in
            asked.into_iter().zip(&queries).zip(collector.collect(&queries))
        {
            // "Not applicable" drops out of AND and OR, which would turn a vulnerability of a kernel
            // that cannot be seen into one that is absent.
            if collection.flag == Flag::NotApplicable && readers.look_for_a_fault(index) {
                collection.flag = Flag::NotCollected;
            }
            collection.problem = collection.problem.map(|problem| query.without_secrets(problem));
            self.store(readers.parts[index].id, collection, &readers.masks(index));
        }
    }

    /// A state that waits for a later object is left out, which can only make evidence say less.
    fn uses(&self, object: usize, readers: &Readers<'_, 'd>) -> Uses<'d> {
        let (mut uses, mut ahead) = (Uses::default(), vec![object]);
        for _ in 0..MAX_USES_FOLLOWED {
            let Some(index) = ahead.pop() else { break };
            for &at in readers.of[index].iter().take(MAX_USES_FOLLOWED) {
                let reader = &readers.parts[at];
                if schedule::is_probed(reader) || reader.role == Role::State {
                    continue;
                }
                uses.states
                    .extend(readers.states_of(reader).filter_map(|state| self.states.get(state.id).cloned()));
                uses.variables.extend((reader.role == Role::Variable).then_some(reader.element));
                ahead.extend((reader.role != Role::Test).then_some(at));
            }
        }
        uses
    }

    fn store(&mut self, id: &'d str, mut collection: Collection, masks: &[&str]) {
        if !masks.is_empty() {
            collection.items.iter_mut().for_each(|item| item.mask(masks));
        }
        self.objects.insert(id, collection);
    }

    /// An item that one object masks is masked wherever else it was collected.
    fn spread_masks(&mut self, readers: &Readers<'_, 'd>) {
        let mut masked: HashMap<Item, Vec<&str>> = HashMap::default();
        for (index, part) in readers.parts.iter().enumerate() {
            let masks = readers.masks(index);
            for item in
                self.objects.get(part.id).filter(|_| !masks.is_empty()).into_iter().flat_map(|c| &c.items)
            {
                masked.entry(item.clone()).or_default().extend(&masks);
            }
        }
        if !masked.is_empty() {
            for item in self.objects.values_mut().flat_map(|collection| &mut collection.items) {
                masked.get(item).into_iter().for_each(|masks| item.mask(masks));
            }
        }
    }
}

/// For each part, the parts that refer to it.
struct Readers<'p, 'd> {
    parts: &'p [Part<'d>],
    of: Vec<Vec<usize>>,
    serves_a_fault: OnceCell<Vec<bool>>,
    serves_a_sign_test: OnceCell<Vec<bool>>,
}

impl<'p, 'd> Readers<'p, 'd> {
    fn new(parts: &'p [Part<'d>]) -> Self {
        let mut of = vec![Vec::new(); parts.len()];
        for (index, part) in parts.iter().enumerate() {
            part.needs.iter().for_each(|&need| of[need].push(index));
        }
        Self { parts, of, serves_a_fault: OnceCell::new(), serves_a_sign_test: OnceCell::new() }
    }

    /// Whether a definition of a vulnerability or a patch rests on this part.
    fn look_for_a_fault(&self, index: usize) -> bool {
        let is_fault = |part: &Part| part.role == Role::Definition && finds_a_fault(part.element);
        self.serves_a_fault.get_or_init(|| needed_by_any(self.parts, is_fault))[index]
    }

    /// Whether a test that rests on this part compares with zero or with a negative number.
    fn test_the_sign(&self, index: usize) -> bool {
        let is_not_positive = |entity: Element| entity.text().trim().parse().is_ok_and(|n: f64| n <= 0.0);
        let tests_a_sign = |part: &Part| {
            let needs = part.needs.iter().map(|&need| &self.parts[need]);
            let mut entities =
                needs.filter(|need| need.role == Role::State).flat_map(|s| entities(s.element));
            entities.any(is_not_positive)
        };
        self.serves_a_sign_test.get_or_init(|| needed_by_any(self.parts, tests_a_sign))[index]
    }

    fn reading(&self, part: usize) -> impl Iterator<Item = &'p Part<'d>> {
        self.of[part].iter().map(|&reader| &self.parts[reader])
    }

    fn states_of(&self, part: &'p Part<'d>) -> impl Iterator<Item = &'p Part<'d>> {
        part.needs.iter().map(|&need| &self.parts[need]).filter(|need| need.role == Role::State)
    }

    /// The states of an object's tests, unless a set or variable needs every item of it.
    fn only_states(&self, object: usize) -> Option<Vec<&'d str>> {
        let states = self.reading(object).flat_map(|test| self.states_of(test)).map(|state| state.id);
        self.reading(object).all(|reader| reader.role == Role::Test).then(|| states.collect())
    }

    fn need_to_exist(&self, object: usize) -> bool {
        let tests = self.reading(object).filter(|reader| reader.role == Role::Test);
        tests.filter_map(|test| Test::new(test.element).ok()).any(|test| !test.existence.holds(0))
    }

    /// The entities that an object, its filters or the states held against it ask to have masked.
    fn masks(&self, index: usize) -> Vec<&'d str> {
        let object = &self.parts[index];
        if object.role != Role::Object {
            return Vec::new();
        }
        let states = self.reading(index).chain([object]).flat_map(|part| self.states_of(part));
        let asks =
            |element: Element| element.flag("mask") != Ok(None) && element.flag("mask") != Ok(Some(false));
        let all = states.chain([object]).flat_map(|part| part.element.children());
        all.filter(|entity| asks(*entity) || entity.children().any(asks)).map(Element::name).collect()
    }
}
