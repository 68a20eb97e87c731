//! One rule's way through a scan: it is shown objects, and comes to a finding.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use stanchion_cel::{Budget, EvalError, Value};
use stanchion_model::{Evidence, Exception, FailingObject, Finding, Verdict};

use super::compiled::{Compiled, Each, FieldCheck, Form, SEEN, Subjects, Values};
use super::field::{self, Spot};
use super::inputs::{Held, Input};
use super::pod::Pod;
use super::workload::Owner;
use super::{Gap, Object, Resource};
use crate::schema::Flaw;
use crate::{Exceptions, Rule};

/// About a second's work, and more with each object, so that only cost beyond the linear is stopped.
const STEPS: usize = 20_000_000;
const STEPS_PER_OBJECT: usize = 20_000;

pub struct Checked {
    pub finding: Finding,
    /// How many failing objects there are, listed or not.
    pub failures: usize,
}

pub(super) struct Judge<'r> {
    rule: &'r Rule,
    /// None once the verdict no longer depends on objects.
    compiled: Option<Compiled>,
    inputs: Vec<Input>,
    budget: Budget,
    is_cluster: bool,
    record: Record,
}

#[derive(Default)]
struct Record {
    exceptions: Exceptions,
    kept: usize,
    offered: usize,
    checked: usize,
    objects: Vec<FailingObject>,
    open: usize,
    excepted: usize,
    first_to_expire: Option<Exception>,
    /// Hashes of the failures so far, so that what a workload makes does not repeat them.
    reported: HashSet<u64>,
    hasher: RandomState,
    /// Why the rule fails as a whole.
    failure: Option<Evidence>,
    problems: Vec<Evidence>,
    manual: Option<String>,
    moot: Option<String>,
}

impl<'r> Judge<'r> {
    pub fn new(
        rule: &'r Rule,
        values: &Values,
        exceptions: &Exceptions,
        is_cluster: bool,
        kept: usize,
    ) -> Self {
        let mut record =
            Record { exceptions: exceptions.of(&[&rule.id, &rule.name]), kept, ..Record::default() };
        let mut compiled =
            Compiled::new(rule, values).map_err(|it| record.problem("the rule".into(), it)).ok();
        if !is_cluster && rule.for_each.as_ref().is_some_and(|each| each.cluster_only) {
            (compiled, record.moot) = (None, Some("only a running cluster can show this".to_owned()));
        }
        Self { rule, compiled, inputs: Vec::new(), budget: Budget::new(STEPS), is_cluster, record }
    }

    pub fn inputs(&self) -> &[Resource] {
        self.compiled.as_ref().map_or(&[], |compiled| &compiled.inputs)
    }

    pub fn subjects(&self) -> &[Subjects] {
        match &self.compiled {
            Some(Compiled { form: Form::Each(each), .. }) => &each.subjects,
            _ => &[],
        }
    }

    pub fn has_pod_fields(&self) -> bool {
        match &self.compiled {
            Some(Compiled { form: Form::Each(each), .. }) => {
                each.checks.iter().any(|check| check.field.starts_at_pod)
            }
            _ => false,
        }
    }

    /// Takes the inputs, and decides a rule that needs no more.
    pub fn begin(&mut self, held: &Held) {
        let lists = match self
            .inputs()
            .iter()
            .map(|resource| held.objects(resource))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(lists) => lists,
            Err(gap) => {
                self.compiled = None;
                return self.note(Err(gap));
            }
        };
        let Some(Compiled { form, variables, inputs }) = &self.compiled else { return };
        for (index, (resource, objects)) in inputs.iter().zip(lists).enumerate() {
            self.inputs.push(Input::new(resource, objects, form.usage(index)));
            objects.iter().for_each(|object| self.record.flaw(object, object.flaw.as_deref()));
        }
        let subject = inputs.iter().map(Resource::to_string).collect::<Vec<_>>().join(", ");
        let program = match form {
            Form::Each(_) => return,
            Form::Manual => return self.record.manual = Some("the rule has no expression".to_owned()),
            Form::Whole(_) if !self.is_cluster && self.inputs.iter().all(|input| input.is_empty) => return,
            Form::Whole(program) => program,
        };
        let mut seen = self.inputs.iter().map(|input| input.whole.clone()).chain(variables.clone()).collect();
        let count: usize = self.inputs.iter().map(|input| input.whole.at(&["items"]).items().len()).sum();
        self.budget.grant(count * STEPS_PER_OBJECT);
        self.record.checked = 1;
        let reason = Some(self.rule.failure_reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        let seen = match program.holds(&mut seen, &mut self.budget) {
            Ok(true) => return,
            Ok(false) => vec![reason.unwrap_or_else(|| "the expression is false".to_owned())],
            Err(fault @ EvalError::NoSuchKey(_)) => reason.into_iter().chain([fault.to_string()]).collect(),
            Err(fault) => return self.record.problem(subject, fault.to_string()),
        };
        let expected =
            Evidence::bounded(self.rule.expression.split_whitespace().collect::<Vec<_>>().join(" "));
        self.record.failure = Some(Evidence { subject, expected, seen, ..Evidence::default() });
    }

    /// Takes note of how a list ended.
    pub fn note(&mut self, outcome: Result<(), Gap>) {
        match outcome {
            Ok(()) => {}
            Err(Gap::NotServed(why)) => self.record.moot = Some(why),
            Err(Gap::Hidden(why)) => self.record.manual = Some(why),
            Err(Gap::Mistaken(why)) => self.record.problem("the rule".to_owned(), why),
            Err(Gap::Failed(why)) => self.record.problem("the API server".to_owned(), why),
        }
    }

    /// Runs the checks once for each of the pods that the object describes.
    pub fn check(&mut self, object: &Object, pods: &[Pod], owner: Option<&Owner>) {
        let mut listed = (pods.len() > 1).then(HashSet::new);
        for pod in pods {
            let Some(Compiled { form: Form::Each(each), variables, .. }) = &self.compiled else { return };
            self.budget.grant(STEPS_PER_OBJECT);
            let mut seen = vec![Value::Null; SEEN.len()];
            (seen[0], seen[1]) = (object.value().clone(), pod.value.clone());
            let is_workload = !pod.value.at(&["spec", "containers"]).is_null();
            seen.extend(self.inputs.iter().map(|input| input.beside(object, is_workload)));
            seen.extend(variables.iter().cloned());
            // Even `when` cannot be trusted with an object that has a flaw.
            let flaw = object.flaw.as_deref().or(pod.flaw.as_ref());
            self.record.flaw(object, flaw);
            let (budget, record) = (&mut self.budget, &mut self.record);
            let mut visit = Visit {
                object,
                pod,
                owner,
                seen,
                budget,
                record,
                listed: listed.as_mut(),
                is_undecided: false,
            };
            if let Err((fault, trail)) = visit.run(each, self.rule) {
                if flaw.is_none() || fault == EvalError::OverBudget {
                    self.record
                        .problem(place(&failing(object, owner, &trail, String::new())), fault.to_string());
                }
                if fault == EvalError::OverBudget {
                    self.compiled = None;
                }
            }
        }
    }

    pub fn conclude(self) -> Checked {
        let component = self.subjects().iter().find_map(|it| match it {
            Subjects::Component(name) if self.is_cluster && self.record.offered == 0 => Some(name),
            _ => None,
        });
        let hidden = component.map(|name| {
            format!("no {name} pod is visible, as on a managed cluster; ask whoever runs the control plane")
        });
        let Record { exceptions, objects, open, excepted, failure, problems, manual, .. } = self.record;
        let exception =
            if failure.is_some() { exceptions.for_cluster().cloned() } else { self.record.first_to_expire };
        // An exception covers what was seen, so whatever was not seen outweighs it.
        let (result, reason) = if open > 0 || failure.is_some() && exception.is_none() {
            (Verdict::Fail, manual)
        } else if !problems.is_empty() {
            (Verdict::Error, None)
        } else if let Some(reason) = manual.or(hidden) {
            (Verdict::NotChecked, Some(reason))
        } else if exception.is_some() {
            (Verdict::Fail, None)
        } else if self.record.checked > 0 {
            (Verdict::Pass, None)
        } else {
            (
                Verdict::NotApplicable,
                self.record.moot.or(Some("there is no object that it is about".to_owned())),
            )
        };
        let test = |evidence| Evidence { test: self.rule.id.clone(), ..evidence };
        let finding = Finding {
            id: self.rule.id.clone(),
            title: self.rule.title.clone(),
            severity: self.rule.severity(),
            result,
            check: None,
            reason,
            evidence: failure.into_iter().chain(problems).map(test).collect(),
            objects,
            exception: exception.filter(|_| result == Verdict::Fail && open == 0),
        };
        Checked { finding, failures: open + excepted }
    }
}

impl Record {
    fn problem(&mut self, subject: String, problem: String) {
        if self.problems.len() < Evidence::MAX_TESTS {
            let [subject, problem] = [subject, problem].map(Evidence::bounded);
            self.problems.push(Evidence { subject, problem: Some(problem), ..Evidence::default() });
        }
    }

    fn flaw(&mut self, object: &Object, flaw: Option<&Flaw>) {
        if let Some(Flaw { trail, problem }) = flaw.filter(|_| self.problems.len() < Evidence::MAX_TESTS) {
            let subject = place(&failing(object, None, trail, String::new()));
            self.problem(subject, format!("Kubernetes would refuse this: {problem}"));
        }
    }

    fn fail(&mut self, mut object: FailingObject, is_made: bool) {
        let identity = (&object.kind, &object.namespace, &object.name, &object.message);
        if !self.reported.insert(self.hasher.hash_one(identity)) && is_made {
            return;
        }
        object.exception = self.exceptions.for_object(&object).cloned();
        let count = if object.exception.is_some() { &mut self.excepted } else { &mut self.open };
        *count += 1;
        let both = self.first_to_expire.iter().chain(&object.exception);
        self.first_to_expire = both.min_by_key(|exception| exception.expires).cloned();
        if *count <= self.kept {
            self.objects.push(object);
        }
    }
}

/// One rule, and one of an object's pods.
struct Visit<'a> {
    object: &'a Object,
    pod: &'a Pod,
    owner: Option<&'a Owner>,
    /// In the order of [`SEEN`], then the inputs and variables.
    seen: Vec<Value>,
    budget: &'a mut Budget,
    record: &'a mut Record,
    /// The fields and messages of the object's failures so far, if it has several pods that could repeat them.
    listed: Option<&'a mut HashSet<(String, String)>>,
    /// A check needed a field that the object leaves to its controller.
    is_undecided: bool,
}

/// With the trail to where it happened.
type Stumble = (EvalError, Vec<Value>);

impl Visit<'_> {
    fn run(&mut self, each: &Each, rule: &Rule) -> Result<(), Stumble> {
        self.record.offered += 1;
        let mut holds = |condition: &Option<stanchion_cel::Program>| {
            let outcome = condition.as_ref().map(|it| it.holds(&mut self.seen, self.budget));
            outcome.transpose().map_err(|fault| (fault, Vec::new()))
        };
        if holds(&each.when)? == Some(false) {
            return Ok(());
        }
        if holds(&each.manual_when)? == Some(true) {
            let reason = rule.for_each.as_ref().map_or("", |each| each.manual_reason.trim());
            self.record.manual = Some(format!(
                "{}: {reason}",
                failing(self.object, self.owner, &[], String::new()).identity()
            ));
            return Ok(());
        }
        // One check's stumble does not keep the others from finding a failure.
        let has_containers = self.pod.has_containers();
        let checks = each.checks.iter().filter(|check| has_containers || check.field.starts_at_pod);
        let outcome = checks.map(|check| self.check(check)).reduce(Result::and).unwrap_or(Ok(()));
        self.record.checked += usize::from(has_containers && !self.is_undecided);
        outcome
    }

    fn check(&mut self, check: &FieldCheck) -> Result<(), Stumble> {
        let (pod, starts_at_pod) = (self.pod, check.field.starts_at_pod);
        let start = self.seen[usize::from(starts_at_pod)].clone();
        let whole = |trail: &[Value]| if starts_at_pod { pod.trail_in_object(trail) } else { trail.to_vec() };
        let (mut spot, mut outcome) = (Spot::default(), Ok(()));
        let walked = check.field.walk(&start, &mut spot, &mut |value, spot| {
            for (slot, value) in
                self.seen[2..].iter_mut().zip([&spot.container, &spot.item, &spot.key, value])
            {
                slot.clone_from(value);
            }
            let message = match check.holds.holds(&mut self.seen, self.budget) {
                Ok(true) => return,
                Ok(false) | Err(EvalError::NoSuchKey(_))
                    if starts_at_pod && value.is_null() && !pod.is_complete_at(&spot.trail) =>
                {
                    return self.is_undecided = true;
                }
                Ok(false) => self.message(check),
                Err(EvalError::NoSuchKey(key)) => format!("{} (it has no {key})", self.message(check)),
                Err(fault) => return outcome = Err((fault, whole(&spot.trail))),
            };
            let message = match spot.container.at(&["name"]).as_str() {
                Some(name) => format!("container {name} {message}"),
                None => message,
            };
            let failure = failing(self.object, self.owner, &whole(&spot.trail), message);
            let key = || (failure.field.clone(), failure.message.clone());
            if self.listed.as_mut().is_none_or(|listed| listed.insert(key())) {
                self.record.fail(failure, self.owner.is_some());
            }
        });
        outcome.and(walked.map_err(|problem| (EvalError::Other(problem.to_owned()), whole(&spot.trail))))
    }

    fn message(&mut self, check: &FieldCheck) -> String {
        let worded =
            check.message_expression.as_ref().and_then(|it| it.evaluate(&mut self.seen, self.budget).ok());
        worded.as_ref().and_then(Value::as_str).unwrap_or(&check.message).to_owned()
    }
}

fn failing(object: &Object, owner: Option<&Owner>, trail: &[Value], message: String) -> FailingObject {
    let field = field::written(trail);
    let (kind, name, field) = match owner {
        Some((kind, name)) => (&**kind, &**name, format!("{field} in {} {}", object.kind(), object.name())),
        None => (object.kind(), object.name(), field),
    };
    let [kind, namespace, name] =
        [kind, object.namespace(), name].map(|text| Evidence::bounded(text.to_owned()));
    FailingObject {
        kind,
        namespace,
        name,
        field: Evidence::bounded(field),
        message: Evidence::bounded(message),
        file: object.file.as_deref().map(str::to_owned),
        line: object.file.as_ref().map(|_| object.content.line_of(trail)),
        exception: None,
    }
}

/// The file, line, object and field, as the subject of a problem.
fn place(object: &FailingObject) -> String {
    let file = object.file.iter().zip(object.line).map(|(file, line)| format!("{file}:{line}: "));
    format!("{}{} {}", file.collect::<String>(), object.identity(), object.field).trim_end().to_owned()
}
