//! Kubernetes objects from files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use stanchion_cel::Value;

use crate::files;
use crate::objects::{Gap, Object, Resource, Source, workload};
use crate::yaml::{Located, Reader};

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

    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut manifests = Self::default();
        objects.into_iter().for_each(|object| manifests.add(object.into()));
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
                Ok(true) => self.add(Object { content: document, file: Some(file.clone()) }),
                Err(problem) => self.broken.push(format!("{file}:{}: {problem}", document.place.line)),
            }
            holds_objects = true;
        }
        self.skipped += usize::from(!holds_objects);
        self.files.push(path);
    }

    fn add(&mut self, object: Object) {
        let group = object.value().text_at(&["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
        self.objects.entry((group.to_lowercase(), object.kind().to_lowercase())).or_default().push(object);
    }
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
        Some(key) if signs >= 3 || has("kind") && signs == 2 => Err(format!("the object has no {key}")),
        Some(_) => Ok(false),
    }
}

impl Source for Manifests {
    fn is_cluster(&self) -> bool {
        self.is_whole_cluster
    }

    fn each(&mut self, resource: &Resource, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap> {
        let lists = self.objects.iter().filter(|((group, kind), _)| resource.is_of(group, kind));
        lists.flat_map(|(_, objects)| objects).filter(|object| resource.selects(object)).for_each(visit);
        Ok(())
    }

    fn each_kubelet(&mut self, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap> {
        self.each(&Resource::all("kubelet.config.k8s.io", "v1beta1", "kubeletconfigurations"), visit)
    }

    fn each_custom_workload(&mut self, visit: &mut dyn FnMut(&Object)) {
        let known = workload::resources();
        let others =
            self.objects.iter().filter(|((group, kind), _)| !known.iter().any(|it| it.is_of(group, kind)));
        others.flat_map(|(_, objects)| objects).filter(|it| workload::has_containers(it)).for_each(visit);
    }
}
