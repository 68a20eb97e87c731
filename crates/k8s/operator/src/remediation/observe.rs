//! Reads what the planner needs. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde_json::Value;
use stanchion_crds::*;
use stanchion_machine_config::{self as machine, Abilities, MachineConfig, MachineConfigPool};
use stanchion_planner::{self as plan, Obstacle, World};
use tokio::time::timeout;

use super::kinds::{self, Kinds};
use crate::objects::{self, Meta, Object};

const MACHINE_CONFIGS: &str = "machineconfigs";
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const NO_POOLS: &str =
    "the cluster has no MachineConfigPools; without OpenShift, set the chart's pools.enabled";

pub struct Observed {
    pub world: World,
    /// The path of the collection that each object is in.
    pub(super) collections: BTreeMap<Address, String>,
}

/// In the client's default namespace. `asked` names a suite to read for as if it were about to apply.
pub async fn observe(client: &Client, kinds: &Kinds, asked: Option<&str>) -> anyhow::Result<Observed> {
    // In this order, a scan that is seen to be DONE has all its results and remediations in the lists.
    let mut world = World {
        namespace: client.default_namespace().into(),
        suites: list(Api::default_namespaced(client.clone())).await?,
        scans: list(Api::default_namespaced(client.clone())).await?,
        remediations: list(Api::default_namespaced(client.clone())).await?,
        ..World::default()
    };
    match objects::list_as(&Api::<MachineConfigPool>::all(client.clone()), "").await {
        Ok(pools) => world.pools = pools,
        Err(error) => match obstacle(&error) {
            Obstacle::Failed(_) => return Err(error),
            Obstacle::Unserved(_) => world.machine_obstacle = Some(Obstacle::Unserved(NO_POOLS.into())),
            refused => world.machine_obstacle = Some(refused),
        },
    }
    let mut observed = Observed { world, collections: BTreeMap::new() };
    if asked.is_some() || !observed.world.is_idle() {
        observed.read_results(client).await?;
        observed.world.exceptions = crate::scan::exceptions::read_with(client).await?.0;
        let unlabelled = observed.read_machines(client).await?;
        let mut supposed = asked.map(|suite| (observed.world.clone(), suite));
        supposed.iter_mut().for_each(|(world, suite)| world.assume_apply_requested(suite));
        let wanted = plan::wanted_objects(supposed.as_ref().map_or(&observed.world, |(world, _)| world));
        let (configs, others): (Vec<_>, Vec<_>) = wanted.into_iter().partition(plan::is_machine_config);
        observed.read_unlabelled(client, kinds, configs, &unlabelled).await?;
        observed.read_others(client, kinds, others).await;
    }
    Ok(observed)
}

async fn list<K: Object>(api: Api<K>) -> anyhow::Result<Vec<K>> {
    let mut objects: Vec<K> = objects::list_as(&api, "").await?;
    objects.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
    Ok(objects)
}

async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> anyhow::Result<Option<T>> {
    match client.request(http::Request::get(path).body(Vec::new())?).await {
        Err(error) if objects::has_code(&error, 404) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn obstacle(error: &anyhow::Error) -> Obstacle {
    let has_code = |code| error.downcast_ref().is_some_and(|error| objects::has_code(error, code));
    let kind = match () {
        () if has_code(404) => Obstacle::Unserved,
        () if has_code(403) => Obstacle::Refused,
        () => Obstacle::Failed,
    };
    kind(objects::describe(error))
}

impl Observed {
    async fn read_results(&mut self, client: &Client) -> anyhow::Result<()> {
        let results = Api::<ComplianceCheckResult>::default_namespaced(client.clone());
        for (name, Meta { mut labels, annotations, .. }) in objects::list_metadata(&results, "").await? {
            let mut label = |key| labels.remove(key).unwrap_or_default();
            let check = plan::Check {
                scan: label(keys::SCAN_NAME),
                status: label(keys::CHECK_STATUS).into(),
                annotations,
            };
            self.world.checks.insert(name, check);
        }
        Ok(())
    }

    /// Returns the configs without a role. Most are rendered ones, which are large and many.
    async fn read_machines(&mut self, client: &Client) -> anyhow::Result<BTreeMap<String, Meta>> {
        if self.world.machine_obstacle.is_some() {
            return Ok(BTreeMap::new());
        }
        let configs = Api::<MachineConfig>::all(client.clone());
        for mut config in objects::list_as::<Value>(&configs, machine::keys::ROLE).await? {
            if !plan::is_written_by_compliance_operator(&config) {
                config["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
            }
            self.world
                .machine_configs
                .insert(config["metadata"]["name"].as_str().unwrap_or_default().into(), config);
        }
        let nodes = objects::list_metadata(&Api::<Node>::all(client.clone()), "").await?;
        let node = |it: Meta| plan::Node {
            abilities: Abilities::of(&it.annotations),
            name: it.name,
            labels: it.labels,
        };
        self.world.nodes = nodes.into_values().map(node).collect();
        objects::list_metadata(&configs, &format!("!{}", machine::keys::ROLE)).await
    }

    async fn read_unlabelled(
        &mut self,
        client: &Client,
        kinds: &Kinds,
        wanted: Vec<Address>,
        unlabelled: &BTreeMap<String, Meta>,
    ) -> anyhow::Result<()> {
        let collection = format!("/apis/{}/{MACHINE_CONFIGS}", machine::API_VERSION);
        let World { pools, machine_configs, read_only, .. } = &mut self.world;
        let named = pools.iter().flat_map(|pool| {
            let (next, running) = (&pool.spec.configuration, &pool.status.configuration);
            next.source.iter().map(|source| &source.name).chain([&next.name, &running.name])
        });
        let names: Vec<_> = named.chain(wanted.iter().map(|address| &address.name)).collect();
        for name in names {
            if unlabelled.contains_key(name) && !machine_configs.contains_key(name) {
                let config = get(client, &format!("{collection}/{name}")).await?;
                machine_configs.extend(config.map(|config| (name.clone(), config)));
            }
        }
        for address in wanted {
            read_only.extend(
                kinds.permit(MACHINE_CONFIGS, machine::GROUP).err().map(|why| (address.clone(), why)),
            );
            self.collections.insert(address, collection.clone());
        }
        Ok(())
    }

    /// One kind's trouble, such as an aggregated API that is down, is only its own fixes'.
    async fn read_others(&mut self, client: &Client, kinds: &Kinds, wanted: Vec<Address>) {
        let mut silent = BTreeSet::new();
        for address in wanted {
            let answer = match silent.contains(&address.api_version) {
                true => None,
                false => timeout(ANSWER_WITHIN, self.read_other(client, kinds, &address)).await.ok(),
            };
            let found = answer.unwrap_or_else(|| {
                silent.insert(address.api_version.clone());
                Err(Obstacle::Failed(format!("the API {} does not answer", address.api_version)))
            });
            self.world.objects.insert(address, found);
        }
    }

    async fn read_other(
        &mut self,
        client: &Client,
        kinds: &Kinds,
        address: &Address,
    ) -> Result<Option<Value>, Obstacle> {
        let resource = &discover(client, address).await?;
        let forbidden = kinds.permit(&resource.name, address.group()).err();
        let is_read_only = forbidden.is_some();
        self.world.read_only.extend(forbidden.map(|why| (address.clone(), why)));
        let collection = kinds::collection_path(address, resource).map_err(Obstacle::Refused)?;
        let found =
            get(client, &format!("{collection}/{}", address.name)).await.map_err(|it| obstacle(&it))?;
        self.collections.insert(address.clone(), collection);
        // A dependency need only exist, and may be a Secret.
        Ok(found.map(|object| if is_read_only { Value::Null } else { object }))
    }
}

async fn discover(client: &Client, address: &Address) -> Result<APIResource, Obstacle> {
    let served: Option<APIResourceList> =
        get(client, &kinds::group_path(address)).await.map_err(|it| obstacle(&it))?;
    let mut resources = served.into_iter().flat_map(|list| list.resources);
    resources.find(|it| it.kind == address.kind && !it.name.contains('/')).ok_or_else(|| {
        Obstacle::Unserved(format!("the cluster has no kind {} in {}", address.kind, address.api_version))
    })
}
