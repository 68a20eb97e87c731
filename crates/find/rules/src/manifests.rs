//! Kubernetes objects from files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use stanchion_cel::Value;

use crate::objects::{Gap, Object, Resource, Source};
use crate::schema::{self, Flaw, Strictness};
use crate::yaml::{Located, Reader};
use crate::{files, resembles, resembles_group};

#[derive(Default)]
pub struct Manifests {
    /// By API group, and kind in lower case.
    objects: BTreeMap<(String, String), Vec<Object>>,
    is_whole_cluster: bool,
    pub files: Vec<PathBuf>,
    /// How many files held no Kubernetes object.
    pub skipped: usize,
    /// What could not be read, each with its file and line.
    pub broken: Vec<String>,
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Self {
        let (mut manifests, mut reader) = (Self::default(), Reader::default());
        for path in files::find(paths) {
            match path.and_then(|path| Ok((files::read(&path)?, path))) {
                Ok((text, path)) => manifests.add_file(path, &text, &mut reader),
                Err(error) => manifests.broken.push(format!("{error:#}")),
            }
        }
        manifests
    }

    /// As a rule's example is taken: for all that a cluster holds.
    pub fn into_whole_cluster(self) -> Self {
        Self { is_whole_cluster: true, ..self }
    }

    /// These are not validated, since a rule's examples leave out whatever the rule does not read.
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut manifests = Self::default();
        for object in objects.into_iter().map(Object::from) {
            manifests.objects.entry(written_key(&object)).or_default().push(object);
        }
        manifests
    }

    pub fn count(&self) -> usize {
        self.objects.values().map(Vec::len).sum()
    }

    pub(crate) fn add_file(&mut self, path: PathBuf, text: &str, reader: &mut Reader) {
        let file: Arc<str> = path.display().to_string().into();
        let (mut documents, mut holds_objects) = (Vec::new(), false);
        if let Err(broken) = reader.read(text, &mut documents) {
            let hint = if text.contains("{{") { "; if it is a template, render it first" } else { "" };
            self.broken.push(format!("{file}:{}: {}{hint}", broken.line, broken.problem));
            holds_objects = true;
        }
        for document in documents.into_iter().flat_map(files::unlisted) {
            match is_object(&document) {
                Ok(false) => continue,
                Ok(true) => self.add(Object { content: document, file: Some(file.clone()), flaw: None }),
                Err(problem) => self.broken.push(format!("{file}:{}: {problem}", document.place.line)),
            }
            holds_objects = true;
        }
        self.skipped += usize::from(!holds_objects);
        self.files.push(path);
    }

    /// An object whose group or kind is misspelt is filed under the one that was meant, so that rules see it.
    fn add(&mut self, mut object: Object) {
        let (api_version, name) = (object.value().text_at(&["apiVersion"]), object.kind());
        let mut key = written_key(&object);
        let flaw = match schema::kind(api_version, name).or_else(|| schema::intended_kind(&key.0, name)) {
            Some(kind) if kind.name == name && kind.group == schema::group_of(api_version) => {
                schema::first_flaw(object.value(), kind.type_name, Strictness::BuiltIn)
            }
            Some(kind) => {
                key = (kind.group.to_owned(), kind.name.to_lowercase());
                let problem =
                    format!("there is no such kind; did you mean {} of {}?", kind.name, kind.api_version);
                Some(Flaw { trail: vec!["kind".into()], problem })
            }
            None => None,
        };
        object.flaw = flaw.map(Arc::new);
        self.objects.entry(key).or_default().push(object);
    }

    /// An object whose kind was likely meant by a resource that matches none.
    fn intended_by(&self, resource: &Resource) -> Option<&Object> {
        if schema::has_resource(&resource.group, &resource.resource) {
            return None;
        }
        let is_meant = |(group, kind): &(String, String)| {
            let stem = kind.strip_suffix('y').unwrap_or(kind);
            let plurals = [format!("{kind}s"), format!("{kind}es"), format!("{stem}ies")];
            resembles_group(&resource.group, group)
                && plurals.iter().any(|plural| resembles(&resource.resource, plural))
        };
        self.objects.iter().find(|(key, _)| is_meant(key)).and_then(|(_, objects)| objects.first())
    }
}

fn written_key(object: &Object) -> (String, String) {
    (schema::group_of(object.value().text_at(&["apiVersion"])).to_lowercase(), object.kind().to_lowercase())
}

/// What is plainly meant for an object but is not one must not be skipped in silence.
fn is_object(Located { value, .. }: &Located) -> Result<bool, String> {
    let missing = ["apiVersion", "kind"].into_iter().find(|key| value.text_at(&[key]).is_empty());
    let has = |wanted: &str| {
        value.entries().iter().any(|(key, _)| key.as_str().is_some_and(|it| it.eq_ignore_ascii_case(wanted)))
    };
    let signs = ["apiVersion", "kind", "metadata", "spec"].into_iter().filter(|key| has(key)).count();
    let is_plain = |key, signs: &str| {
        value.text_at(&[key]).chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
    };
    // Its parameters can decide a verdict.
    if value.text_at(&["kind"]).eq_ignore_ascii_case("Template") && !value.at(&["objects"]).items().is_empty()
    {
        return Err("it is an OpenShift Template; render it first, with `oc process --local`".to_owned());
    }
    match missing {
        None if is_plain("apiVersion", "./-") && is_plain("kind", "-") => Ok(true),
        None => Err("the object's apiVersion or kind has a character that none can have".to_owned()),
        Some(key) if signs >= 3 || signs == 2 && (has("kind") || has("apiVersion")) => {
            Err(format!("the object has no {key}"))
        }
        Some(_) => Ok(false),
    }
}

impl Source for Manifests {
    fn is_cluster(&self) -> bool {
        self.is_whole_cluster
    }

    fn each(&mut self, resource: &Resource, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap> {
        let mut lists =
            self.objects.iter().filter(|((group, kind), _)| resource.is_of(group, kind)).peekable();
        if lists.peek().is_none()
            && let Some(meant) = self.intended_by(resource)
        {
            let (kind, api_version) = (meant.kind(), meant.value().text_at(&["apiVersion"]));
            return Err(Gap::Mistaken(format!(
                "no object is of {resource}, but some are of kind {kind} in {api_version}; check the rule's spelling"
            )));
        }
        lists.flat_map(|(_, objects)| objects).filter(|object| resource.selects(object)).for_each(visit);
        Ok(())
    }

    fn each_kubelet(&mut self, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap> {
        self.each(&Resource::all("kubelet.config.k8s.io", "v1beta1", "kubeletconfigurations"), visit)
    }

    fn each_custom_object(&mut self, visit: &mut dyn FnMut(&Object)) {
        let is_custom = |(group, kind): &(String, String)| schema::kind(&format!("{group}/"), kind).is_none();
        self.objects
            .iter()
            .filter(|(key, _)| is_custom(key))
            .flat_map(|(_, objects)| objects)
            .for_each(visit);
    }
}
