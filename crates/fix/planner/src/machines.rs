//! What the pools make of the MachineConfigs, once the wanted changes are made.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;
use stanchion_crds::Address;
use stanchion_machine_config::{
    self as machine, Config, Configuration, File, Labels, MachineConfig, MachineConfigPool, Selector,
};

use crate::object::{Change, Part};
use crate::target::{is_kubelet_config, is_machine_config, takes};
use crate::world::World;

const KUBELET_FILE: &str = "/etc/kubernetes/kubelet.conf";
/// What Ignition gives a file that has no mode, unless an earlier config has one for it.
const DEFAULT_MODE: u32 = 0o644;

pub struct Machines<'a> {
    pub world: &'a World,
    /// By name, with what each decodes to. Those that do not decode are left out.
    configs: BTreeMap<&'a str, (MachineConfig, Config)>,
}

impl<'a> Machines<'a> {
    pub fn new(world: &'a World, changes: impl Iterator<Item = &'a Change>) -> Self {
        let mut objects: BTreeMap<_, _> =
            world.machine_configs.iter().map(|(name, object)| (name.as_str(), Some(object))).collect();
        let changes = changes.filter(|change| is_machine_config(&change.address));
        objects.extend(changes.map(|change| (change.address.name.as_str(), change.after.as_ref())));
        let configs = objects.into_iter().filter_map(|(name, object)| Some((name, decode(object?).ok()?)));
        Self { world, configs: configs.collect() }
    }

    pub fn config(&self, name: &str) -> Option<&Config> {
        self.configs.get(name).map(|(_, config)| config)
    }

    /// What the pool's nodes would run.
    pub fn render(&self, pool: &MachineConfigPool) -> Result<Config, String> {
        let rendered = machine::render(pool, self.configs.values().map(|(object, _)| object));
        Config::parse(&rendered.map_err(|why| why.to_string())?.spec).map_err(|why| why.to_string())
    }

    pub fn layers(&self) -> Vec<Layers<'_>> {
        let layers = |pool| {
            let mut writers = BTreeMap::<_, Vec<_>>::new();
            for source in machine::sources(pool, self.configs.values().map(|(object, _)| object)) {
                for (what, value) in self.config(source.name()).into_iter().flat_map(settings) {
                    writers.entry(what).or_default().push((source.name(), value));
                }
            }
            Layers { machines: self, pool, writers }
        };
        self.world.pools.iter().map(layers).collect()
    }
}

pub fn decode(object: &Value) -> Result<(MachineConfig, Config), String> {
    let mut typed = MachineConfig::deserialize(object).map_err(|why| why.to_string())?;
    typed.metadata.managed_fields = None;
    let config = Config::parse(&typed.spec).map_err(|why| why.to_string())?;
    Ok((typed, config))
}

/// Whether the object is meant for the pool.
fn is_for(pool: &MachineConfigPool, address: &Address, object: &Value) -> bool {
    if is_machine_config(address) {
        let labels = Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        return pool.spec.machine_config_selector.matches(&labels);
    }
    let pools = || Selector::deserialize(&object["spec"]["machineConfigPoolSelector"]).unwrap_or_default();
    is_kubelet_config(address) && pools().matches(kube::ResourceExt::labels(pool))
}

/// A custom pool inherits its parent's KubeletConfig, until it has one of its own.
pub fn gets(world: &World, pool: &MachineConfigPool, address: &Address, object: &Value) -> bool {
    let inherits = || {
        let own = format!("99-{}-generated-kubelet", pool.name());
        !pool.spec.configuration.source.iter().any(|source| source.name.starts_with(&own))
            && world.pools.iter().any(|parent| is_for(parent, address, object) && takes(pool, parent.name()))
    };
    is_for(pool, address, object) || (is_kubelet_config(address) && inherits())
}

/// Whether the change gives the pool's nodes another config.
pub fn reaches(world: &World, pool: &MachineConfigPool, change: &Change) -> bool {
    change.before.iter().chain(&change.after).any(|object| gets(world, pool, &change.address, object))
}

/// Each pool, with the names of its nodes.
pub struct Members<'a> {
    world: &'a World,
    pools: Vec<(&'a MachineConfigPool, Vec<&'a str>)>,
}

impl<'a> Members<'a> {
    pub fn new(world: &'a World) -> Self {
        let mut by_pool = BTreeMap::<&str, Vec<&str>>::new();
        for node in &world.nodes {
            if let Ok(Some(pool)) = machine::pool_of(&node.labels, &world.pools) {
                by_pool.entry(pool.name()).or_default().push(&node.name);
            }
        }
        let pools = world.pools.iter().map(|pool| (pool, by_pool.remove(pool.name()).unwrap_or_default()));
        Self { world, pools: pools.collect() }
    }

    pub fn reached_by<'s>(
        &'s self,
        change: &'s Change,
    ) -> impl Iterator<Item = (&'a MachineConfigPool, &'s [&'a str])> + 's {
        let reached = self.pools.iter().filter(move |(pool, _)| reaches(self.world, pool, change));
        reached.map(|(pool, nodes)| (*pool, nodes.as_slice()))
    }
}

/// A few names, then how many more there are.
pub fn some_of<'n>(names: impl ExactSizeIterator<Item = &'n str>) -> String {
    const NAMED: usize = 5;
    let more = names.len().saturating_sub(NAMED);
    let named = names.take(NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// What a MachineConfig puts at each path, its units included.
pub fn written_files(object: Option<&Value>) -> BTreeMap<String, Vec<u8>> {
    let Some((_, config)) = object.and_then(|object| decode(object).ok()) else { return BTreeMap::new() };
    let file = |(what, content): (Setting, Content)| {
        let contents = match content {
            Content::File(file) => file.contents.clone(),
            Content::Text(text) => text.into(),
            // Masking puts a link in place of the unit's file.
            Content::Flag(true) if matches!(what, Setting::Unit(_, "mask")) => Vec::new(),
            Content::Flag(_) => return None,
        };
        Some((what.path(), contents))
    };
    settings(&config).filter_map(file).collect()
}

/// The files that the change gives new contents.
pub fn replaced_files(change: &Change) -> BTreeMap<String, Vec<u8>> {
    if !is_machine_config(&change.address) {
        return BTreeMap::new();
    }
    let (before, mut after) = (written_files(change.before.as_ref()), written_files(change.after.as_ref()));
    after.retain(|path, contents| before.get(path) != Some(contents));
    after
}

/// One thing that a config sets, and that a later config can set otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting<'a> {
    File(&'a str),
    /// A unit, and one of its fields or drop-ins.
    Unit(&'a str, &'a str),
}

impl Setting<'_> {
    /// The file on a node that it is about.
    pub fn path(&self) -> String {
        match self {
            Self::File(path) => (*path).into(),
            Self::Unit(unit, "contents" | "enabled" | "mask") => format!("/etc/systemd/system/{unit}"),
            Self::Unit(unit, dropin) => format!("/etc/systemd/system/{unit}.d/{dropin}"),
        }
    }
}

impl std::fmt::Display for Setting<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => f.write_str(path),
            Self::Unit(unit, field) => write!(f, "{unit} ({field})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content<'a> {
    File(&'a File),
    Text(&'a str),
    Flag(bool),
}

pub fn settings(config: &Config) -> impl Iterator<Item = (Setting<'_>, Content<'_>)> {
    let files = config.files.iter().map(|(path, file)| (Setting::File(path), Content::File(file)));
    let units = config.units.iter().flat_map(|(name, unit)| {
        let fields = [
            ("contents", unit.contents.as_deref().map(Content::Text)),
            ("enabled", unit.enabled.map(Content::Flag)),
            ("mask", unit.mask.map(Content::Flag)),
        ];
        let dropins = unit.dropins.iter().map(|(file, text)| (file.as_str(), Some(Content::Text(text))));
        fields.into_iter().chain(dropins).filter_map(|(field, it)| Some((Setting::Unit(name, field), it?)))
    });
    files.chain(units)
}

pub fn content<'a>(config: &'a Config, what: Setting) -> Option<Content<'a>> {
    match what {
        Setting::File(path) => config.files.get(path).map(Content::File),
        _ => settings(config).find(|(other, _)| *other == what).map(|(_, content)| content),
    }
}

/// One pool's configs, in merge order.
pub struct Layers<'a> {
    machines: &'a Machines<'a>,
    pub pool: &'a MachineConfigPool,
    /// The last writer wins.
    writers: BTreeMap<Setting<'a>, Vec<(&'a str, Content<'a>)>>,
}

/// Two writers of one thing that disagree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    /// Whether the fix at hand is the loser.
    pub lost: bool,
    pub what: String,
    pub winner: String,
    pub loser: String,
}

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} is written differently by {} and {}; {} wins",
            self.what, self.loser, self.winner, self.winner
        )
    }
}

impl Layers<'_> {
    /// Overriding what is no fix is the point of a fix, and so no conflict.
    pub fn conflicts(&self, name: &str, is_fix: impl Fn(&str) -> bool) -> Vec<Conflict> {
        let conflict = |(what, own): (Setting, Content)| {
            let writers =
                self.writers.get(&what).filter(|all| all.iter().any(|(writer, _)| *writer == name))?;
            let &(winner, winning) = writers.last()?;
            let loser = match winning == own {
                true if winner == name => writers.iter().find(|(other, it)| *it != own && is_fix(other))?.0,
                true => return None,
                false => name,
            };
            Some(Conflict {
                lost: loser == name,
                what: what.to_string(),
                winner: winner.into(),
                loser: loser.into(),
            })
        };
        self.machines.config(name).into_iter().flat_map(settings).filter_map(conflict).collect()
    }

    /// Whether [`Self::has`] can look inside this rendered config.
    pub fn can_tell(&self, rendered: &Configuration) -> bool {
        self.machines.config(&rendered.name).is_some()
    }

    /// Whether a rendered config of this pool has all of the part that no later config overrides.
    pub fn has(&self, rendered: &Configuration, part: &Part) -> bool {
        let name = part.address.name.as_str();
        let is_listed = || rendered.source.iter().any(|source| source.name == name);
        let Some(whole) = self.machines.config(&rendered.name) else {
            // What we cannot decode, the Machine Config Operator may: its list is then all there is to go by.
            return self.machines.world.machine_configs.contains_key(&rendered.name)
                && (is_kubelet_config(&part.address) || is_listed());
        };
        if is_kubelet_config(&part.address) {
            let file = whole.files.get(KUBELET_FILE);
            let text = file.and_then(|file| str::from_utf8(&file.contents).ok());
            let running = text
                .and_then(|text| stanchion_yaml::from_str::<Value>(text, stanchion_yaml::Limits::SMALL).ok());
            let wanted = part.fields.get("spec").map_or(&Value::Null, |spec| &spec["kubeletConfig"]);
            return running.is_some_and(|running| kubelet_has(&running, wanted));
        }
        let Some(own) = self.machines.config(name) else { return is_listed() };
        let wins = |what: &Setting| {
            self.writers.get(what).and_then(|writers| writers.last()).is_some_and(|(last, _)| *last == name)
        };
        let is_there = |(what, wanted): (Setting, Content)| match (content(whole, what), wanted) {
            (Some(Content::File(file)), Content::File(wanted)) => {
                (file.contents == wanted.contents || wanted.contents.is_empty())
                    && (file.mode == wanted.mode || wanted.mode == DEFAULT_MODE)
            }
            (found, _) => found == Some(wanted),
        };
        is_listed()
            && settings(own).filter(|(what, _)| wins(what)).all(is_there)
            && own.kernel_arguments.iter().all(|argument| whole.kernel_arguments.contains(argument))
            && own.extensions.is_subset(&whole.extensions)
    }
}

/// The file has been through Go's types, which drop zeroes and respell durations.
fn kubelet_has(running: &Value, wanted: &Value) -> bool {
    let duration = |text: &str| text.parse::<SignedDuration>().ok();
    match (running, wanted) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.iter().all(|(key, wanted)| kubelet_has(&running[key], wanted)),
        (Value::Null, _) => [false.into(), 0.into(), "".into(), Value::Array(Vec::new())].contains(wanted),
        (Value::String(one), Value::String(other)) if duration(one).is_some() => {
            duration(one) == duration(other)
        }
        _ => running == wanted,
    }
}

/// Why the config cannot be given to the pools that would select it.
pub struct Support<'a> {
    /// Each pool's different kinds of node, with the name of one.
    kinds: Vec<(&'a MachineConfigPool, &'a machine::Abilities, &'a str)>,
}

impl<'a> Support<'a> {
    pub fn new(world: &'a World) -> Self {
        let mut kinds: Vec<(&MachineConfigPool, _, _)> = Vec::new();
        for node in &world.nodes {
            let pool = machine::pool_of(&node.labels, &world.pools).ok().flatten();
            if let Some((pool, abilities)) = pool.zip(node.abilities.as_ref())
                && !kinds.iter().any(|(known, same, _)| known.name() == pool.name() && *same == abilities)
            {
                kinds.push((pool, abilities, node.name.as_str()));
            }
        }
        Self { kinds }
    }

    /// A config that does not decode, or that a node refuses, would stop its whole pool.
    pub fn objection(&self, change: &Change) -> Option<(&'static str, String)> {
        let object = change.after.as_ref().filter(|_| is_machine_config(&change.address))?;
        let config = match decode(object) {
            Ok((_, config)) => config,
            Err(why) => return Some(("Invalid", format!("the MachineConfig is invalid: {why}"))),
        };
        self.kinds.iter().filter(|(pool, ..)| is_for(pool, &change.address, object)).find_map(
            |(pool, able, node)| {
                let why = machine::unsupported(&config, able)?;
                Some((
                    "Unsupported",
                    format!("held back from the node {node} in the pool {}, because {why}", pool.name()),
                ))
            },
        )
    }
}
