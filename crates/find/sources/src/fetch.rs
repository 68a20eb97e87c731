use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use serde_json::Value;
use stanchion_probes::SuppliedFiles;

use crate::api::{Api, Failure, check_uri, items};
use crate::needs::Source;
use crate::{Needs, jq, kubelet};

pub(crate) const REQUESTS_AT_ONCE: usize = 8;
/// What content looks for to tell a resource that does not exist from one that was not fetched.
const NOT_FOUND: &str = "# kube-api-error=NotFound";

#[derive(Debug, Default)]
pub struct Fetched {
    /// For [`stanchion_probes::System::of_files`].
    pub files: SuppliedFiles,
    pub warnings: BTreeSet<String>,
}

impl Needs {
    /// Fetches each resource once.
    pub async fn fetch(&self, api: Api) -> Fetched {
        let mut below_root = Fetched::default();
        let mut by_uri: BTreeMap<String, Vec<(String, Source)>> = BTreeMap::new();
        for (file, source) in self.files.clone() {
            match source {
                Ok(source) => by_uri.entry(source.uri.clone()).or_default().push((file, source)),
                Err(problem) => below_root.add(file, Err(problem)),
            }
        }
        let each = futures::stream::iter(by_uri).map(|(uri, views)| fetch_views(&api, uri, views));
        for one in each.buffer_unordered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await {
            below_root.files.extend(one.files);
            below_root.warnings.extend(one.warnings);
        }
        let absolute = kubelet::fetch(&api, self, &mut below_root).await;
        let under = |root: &String| {
            let path = |file: &String| {
                format!("{root}/{file}")
                    .split('/')
                    .filter(|part| !part.is_empty())
                    .map(|part| format!("/{part}"))
                    .collect()
            };
            below_root.files.iter().map(|(file, text)| (path(file), text.clone())).collect::<Vec<_>>()
        };
        Fetched {
            files: self.roots.iter().flat_map(under).chain(absolute).collect(),
            warnings: below_root.warnings,
        }
    }
}

impl Fetched {
    pub(crate) fn add(&mut self, file: String, text: Result<String, String>) {
        self.warnings.extend(text.as_ref().err().cloned());
        self.files.insert(file, text);
    }
}

async fn fetch_views(api: &Api, uri: String, views: Vec<(String, Source)>) -> Fetched {
    let reply = match check_uri(&uri) {
        Ok(()) => api.get(&uri).await.map(|resource| without_file_bodies(resource).to_string()),
        Err(refusal) => Err(refusal),
    };
    let mut fetched = Fetched::default();
    for (file, Source { filter, optional, for_platforms, .. }) in views {
        let text =
            match (&reply, filter) {
                (Err(Failure::NotFound), _) => {
                    let warning =
                        format!("could not fetch {uri}: the server could not find the requested resource");
                    fetched.warnings.extend((!optional).then_some(warning));
                    if for_platforms {
                        continue;
                    }
                    Ok(NOT_FOUND.to_owned())
                }
                (Err(Failure::Other(problem)), _) => Err(problem.clone()),
                (Ok(json), None) => Ok(json.clone()),
                (Ok(json), Some(filter)) => match jq::run(filter, json.clone()).await {
                    Ok(output) => {
                        fetched.warnings.extend(output.had_more.then(|| {
                            format!("the filter for {uri} gives several results; the first is used")
                        }));
                        Ok(output.text)
                    }
                    Err(cause) => Err(format!("the jq filter for {uri} failed: {cause}")),
                },
            };
        fetched.add(file, text);
    }
    fetched
}

/// The files in MachineConfigs are most of their size, can be secret, and are never checked.
fn without_file_bodies(mut resource: Value) -> Value {
    if resource["kind"] == "MachineConfigList" {
        for config in items(&mut resource).into_iter().flatten() {
            config
                .pointer_mut("/spec/config/storage")
                .and_then(Value::as_object_mut)
                .and_then(|storage| storage.remove("files"));
        }
    }
    resource
}
