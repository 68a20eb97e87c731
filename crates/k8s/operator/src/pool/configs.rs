//! Keeps each pool's rendered config in the API, and removes those that nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use stanchion_crds::names;
use stanchion_machine_config::{
    Configuration, MachineConfig, MachineConfigPool, Rendered, keys, render, sources,
};

use super::ObservedNode;
use crate::context::Context;
use crate::objects;

/// Configs that arrive together, as from one `kubectl apply`, are rendered together.
const DEBOUNCE: Duration = Duration::from_millis(1500);
const MAX_DEBOUNCE: Duration = Duration::from_secs(20);
/// How many unused rendered configs each pool keeps, for users to compare with.
const HISTORY: usize = 3;

#[derive(Default)]
pub struct Configs {
    sources: BTreeMap<String, MachineConfig>,
    rendered: BTreeMap<String, ObjectMeta>,
    pools: BTreeMap<String, RenderCache>,
}

/// A pool's last rendering and its inputs, so that a pass renders only when they change.
#[derive(Default)]
struct RenderCache {
    /// The source configs' names and resource versions.
    inputs: Vec<(String, Option<String>)>,
    /// The first and the latest change since they were rendered.
    changed: Option<(Instant, Instant)>,
    /// The rendering, and the resource version at which the stored config last matched it.
    outcome: Option<(Rendering, Option<String>)>,
}

#[derive(Clone)]
pub enum Rendering {
    Unsettled,
    Failed(String),
    Done(Configuration),
}

impl Configs {
    /// Lists the MachineConfigs, and downloads the source configs that have changed.
    pub async fn refresh(&mut self, context: &Context, pools: &[MachineConfigPool]) -> anyhow::Result<()> {
        self.pools.retain(|name, _| pools.iter().any(|pool| pool.name() == name));
        self.rendered.clear();
        let (api, mut listed) = (context.cluster_api::<MachineConfig>(), BTreeMap::new());
        for item in api.list_metadata(&ListParams::default()).await? {
            if item.name_any().starts_with("rendered-") && item.labels().contains_key(keys::RENDERED_FOR) {
                self.rendered.insert(item.name_any(), item.metadata);
            } else {
                listed.insert(item.name_any(), item.metadata.resource_version);
            }
        }
        self.sources.retain(|name, config| listed.get(name) == Some(&config.metadata.resource_version));
        for name in listed.into_keys() {
            if !self.sources.contains_key(&name)
                && let Some(mut config) = api.get_opt(&name).await?
            {
                config.metadata.managed_fields = None;
                config.annotations_mut().retain(|key, _| key == keys::GENERATED_BY);
                self.sources.insert(name, config);
            }
        }
        Ok(())
    }

    /// Renders and stores the pool's config once its sources have stopped changing.
    pub async fn render(&mut self, context: &Context, pool: &MachineConfigPool) -> anyhow::Result<Rendering> {
        let sources = sources(pool, self.sources.values());
        let inputs: Vec<_> =
            sources.iter().map(|source| (source.name_any(), source.resource_version())).collect();
        let cache = self.pools.entry(pool.name_any()).or_default();
        if cache.inputs != inputs {
            let first = cache.changed.map_or_else(Instant::now, |(first, _)| first);
            // At a start, the configs may be old ones that the pool has long had.
            let must_settle = cache.outcome.is_some() || cache.changed.is_some();
            *cache =
                RenderCache { inputs, changed: must_settle.then(|| (first, Instant::now())), outcome: None };
        }
        if let Some((first, last)) = cache.changed
            && last.elapsed() < DEBOUNCE
            && first.elapsed() < MAX_DEBOUNCE
        {
            return Ok(Rendering::Unsettled);
        }
        cache.changed = None;
        match &cache.outcome {
            Some((Rendering::Done(done), version))
                if self.rendered.get(&done.name).map(|stored| &stored.resource_version) != Some(version) => {}
            Some((known, _)) => return Ok(known.clone()),
            None => {}
        }
        let outcome = match render(pool, sources) {
            Err(why) => (Rendering::Failed(why.to_string()), None),
            Ok(rendered) => match store(context, pool, &rendered).await {
                Ok(version) => (Rendering::Done(rendered.configuration()), version),
                Err(error) if objects::is_transient(&error) => return Err(error),
                // The failure is not cached, because a webhook that refuses the write may allow it later.
                Err(error) => {
                    let why = format!("cannot write {}: {}", rendered.name, objects::describe(&error));
                    return Ok(Rendering::Failed(why));
                }
            },
        };
        Ok(cache.outcome.insert(outcome).0.clone())
    }

    pub async fn collect_garbage(
        &self,
        context: &Context,
        pools: &[MachineConfigPool],
        nodes: &[Arc<ObservedNode>],
    ) -> anyhow::Result<()> {
        let of_pools =
            pools.iter().flat_map(|pool| [&pool.spec.configuration.name, &pool.status.configuration.name]);
        let of_nodes = nodes.iter().flat_map(|node| [&node.state.current, &node.state.desired]);
        // `pools` was read before this pass gave them new targets.
        let targets = self.pools.values().filter_map(|cache| match &cache.outcome {
            Some((Rendering::Done(done), _)) => Some(&done.name),
            _ => None,
        });
        let needed: BTreeSet<_> = of_pools.chain(of_nodes).chain(targets).collect();
        let mut unused: Vec<_> = self.rendered.iter().filter(|(name, _)| !needed.contains(name)).collect();
        unused.sort_by_key(|(_, metadata)| std::cmp::Reverse(&metadata.creation_timestamp));
        let api = context.cluster_api::<MachineConfig>();
        let mut quota: BTreeMap<_, _> = pools.iter().map(|pool| (pool_label(pool), HISTORY)).collect();
        for (name, metadata) in unused {
            match metadata.labels.as_ref().and_then(|labels| quota.get_mut(labels.get(keys::RENDERED_FOR)?)) {
                Some(quota @ 1..) => *quota -= 1,
                _ => {
                    let uid = metadata.uid.as_deref().unwrap_or_default();
                    objects::delete(&api, name, uid, DeleteParams::default()).await?;
                }
            }
        }
        Ok(())
    }
}

fn pool_label(pool: &MachineConfigPool) -> String {
    names::fit(pool.name(), 63)
}

/// Writes a rendered config that is missing or was edited. Returns its resource version if it was already right.
async fn store(
    context: &Context,
    pool: &MachineConfigPool,
    rendered: &Rendered,
) -> anyhow::Result<Option<String>> {
    let api = context.cluster_api::<MachineConfig>();
    let mut config = api.get_opt(&rendered.name).await?.unwrap_or_default();
    if config.spec == rendered.spec && config.labels().contains_key(keys::RENDERED_FOR) {
        return Ok(config.resource_version());
    }
    (config.metadata.name, config.spec) = (Some(rendered.name.clone()), rendered.spec.clone());
    config.labels_mut().insert(keys::RENDERED_FOR.into(), pool_label(pool));
    let generator = concat!("stanchion-", env!("CARGO_PKG_VERSION"));
    config.annotations_mut().insert(keys::GENERATED_BY.into(), generator.into());
    objects::put(&api, &config).await?;
    Ok(None)
}
