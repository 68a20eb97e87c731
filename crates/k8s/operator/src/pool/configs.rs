//! Keeps each pool's rendered config in the API, and removes those that nothing needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use stanchion_machine_config::{
    Configuration, MachineConfig, MachineConfigPool, Rendered, keys, render, sources,
};

use super::ObservedNode;
use crate::context::Context;
use crate::objects;

/// Configs that arrive together, as from one `kubectl apply`, are rendered together.
const QUIET: Duration = Duration::from_millis(1500);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// How many configs that nothing runs a pool keeps, to compare with.
const HISTORY: usize = 3;

#[derive(Default)]
pub struct Configs {
    sources: BTreeMap<String, MachineConfig>,
    rendered: BTreeMap<String, ObjectMeta>,
    pools: BTreeMap<String, Memo>,
}

/// What is known of one pool's sources, so that a pass for a node's sake renders nothing.
#[derive(Default)]
struct Memo {
    /// Their names and resource versions.
    inputs: Vec<(String, Option<String>)>,
    /// The first and the latest change since they were rendered.
    changed: Option<(Instant, Instant)>,
    /// With the resource version at which the rendered config was last found right.
    outcome: Option<(Rendering, Option<String>)>,
}

#[derive(Clone)]
pub enum Rendering {
    Unsettled,
    Failed(String),
    Done(Configuration),
}

fn api(context: &Context) -> Api<MachineConfig> {
    Api::all(context.client.clone())
}

impl Configs {
    pub async fn refresh(&mut self, context: &Context, pools: &[MachineConfigPool]) -> anyhow::Result<()> {
        self.pools.retain(|name, _| pools.iter().any(|pool| pool.name() == name));
        self.rendered.clear();
        let mut listed = BTreeMap::new();
        for item in api(context).list_metadata(&ListParams::default()).await? {
            if item.name_any().starts_with("rendered-") && item.labels().contains_key(keys::RENDERED_FOR) {
                self.rendered.insert(item.name_any(), item.metadata);
            } else {
                listed.insert(item.name_any(), item.metadata.resource_version);
            }
        }
        self.sources.retain(|name, config| listed.get(name) == Some(&config.metadata.resource_version));
        for name in listed.into_keys() {
            if !self.sources.contains_key(&name)
                && let Some(mut config) = api(context).get_opt(&name).await?
            {
                config.metadata.managed_fields = None;
                config.annotations_mut().retain(|key, _| key == keys::GENERATED_BY);
                self.sources.insert(name, config);
            }
        }
        Ok(())
    }

    pub async fn render(&mut self, context: &Context, pool: &MachineConfigPool) -> anyhow::Result<Rendering> {
        let sources = sources(pool, self.sources.values());
        let inputs: Vec<_> = sources.iter().map(|it| (it.name_any(), it.resource_version())).collect();
        let memo = self.pools.entry(pool.name_any()).or_default();
        if memo.inputs != inputs {
            let first = memo.changed.map_or_else(Instant::now, |(first, _)| first);
            // At a start, the configs may be old ones that the pool has long had.
            let is_news = memo.outcome.is_some() || memo.changed.is_some();
            *memo = Memo { inputs, changed: is_news.then(|| (first, Instant::now())), outcome: None };
        }
        if memo.changed.is_some_and(|(first, last)| last.elapsed() < QUIET && first.elapsed() < LONGEST_WAIT)
        {
            return Ok(Rendering::Unsettled);
        }
        memo.changed = None;
        match &memo.outcome {
            Some((Rendering::Done(done), version))
                if self.rendered.get(&done.name).map(|it| &it.resource_version) != Some(version) => {}
            Some((known, _)) => return Ok(known.clone()),
            None => {}
        }
        let outcome = match render(pool, sources) {
            Err(why) => (Rendering::Failed(why.to_string()), None),
            Ok(rendered) => match store(context, pool, &rendered).await {
                Ok(version) => (Rendering::Done(rendered.configuration()), version),
                Err(error) if objects::is_transient(&error) => return Err(error),
                // Not remembered, because a webhook that refuses it may relent.
                Err(error) => {
                    return Ok(Rendering::Failed(format!(
                        "cannot write {}: {}",
                        rendered.name,
                        objects::describe(&error)
                    )));
                }
            },
        };
        Ok(memo.outcome.insert(outcome).0.clone())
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
        let targets = self.pools.values().filter_map(|memo| match &memo.outcome {
            Some((Rendering::Done(done), _)) => Some(&done.name),
            _ => None,
        });
        let needed: BTreeSet<_> = of_pools.chain(of_nodes).chain(targets).collect();
        let mut spare: Vec<_> = self.rendered.iter().filter(|(name, _)| !needed.contains(name)).collect();
        spare.sort_by_key(|(_, metadata)| std::cmp::Reverse(&metadata.creation_timestamp));
        let mut room: BTreeMap<_, _> = pools.iter().map(|pool| (label(pool), HISTORY)).collect();
        for (name, metadata) in spare {
            match metadata.labels.as_ref().and_then(|labels| room.get_mut(labels.get(keys::RENDERED_FOR)?)) {
                Some(room @ 1..) => *room -= 1,
                _ => {
                    let uid = metadata.uid.as_deref().unwrap_or_default();
                    objects::delete(&api(context), name, uid, DeleteParams::default()).await?;
                }
            }
        }
        Ok(())
    }
}

fn label(pool: &MachineConfigPool) -> String {
    stanchion_crds::names::fit(pool.name(), 63)
}

/// Also puts right a rendered config that someone has edited. Returns its resource version.
async fn store(
    context: &Context,
    pool: &MachineConfigPool,
    rendered: &Rendered,
) -> anyhow::Result<Option<String>> {
    let mut config = api(context).get_opt(&rendered.name).await?.unwrap_or_default();
    if config.spec == rendered.spec && config.labels().contains_key(keys::RENDERED_FOR) {
        return Ok(config.resource_version());
    }
    (config.metadata.name, config.spec) = (Some(rendered.name.clone()), rendered.spec.clone());
    config.labels_mut().insert(keys::RENDERED_FOR.into(), label(pool));
    config
        .annotations_mut()
        .insert(keys::GENERATED_BY.into(), concat!("stanchion-", env!("CARGO_PKG_VERSION")).into());
    objects::put(&api(context), &config).await?;
    Ok(None)
}
