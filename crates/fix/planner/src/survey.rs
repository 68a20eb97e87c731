//! What to ask the nodes before fixes replace their files.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;
use stanchion_crds::keys;
use stanchion_crds::node_files::{FileQuestions, line_digests};

use crate::machines::{self, Members};
use crate::steps;
use crate::world::{Index, World, name, suite_name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Questions {
    /// By pool: its nodes, and what to ask them.
    pub pools: BTreeMap<String, (Vec<String>, FileQuestions)>,
    /// Stands for each request to apply a fix or to accept a loss, and for each scan behind them.
    occasions: BTreeSet<String>,
}

impl Questions {
    /// Whether the answers to `self` will do for `later`. Somebody's new request needs a new look.
    pub fn cover(&self, later: &Self) -> bool {
        let covers_pool = |(pool, (nodes, files)): (&String, &(Vec<String>, FileQuestions))| {
            self.pools.get(pool).is_some_and(|(asked_nodes, asked)| {
                asked_nodes == nodes
                    && files.iter().all(|(path, file)| {
                        asked.get(path).is_some_and(|asked| {
                            asked.proposed.is_superset(&file.proposed) && asked.configured == file.configured
                        })
                    })
            })
        };
        self.occasions.is_superset(&later.occasions) && later.pools.iter().all(covers_pool)
    }
}

/// For the fixes that nothing else holds back. `world` must not have its `node_files` yet.
pub fn questions(world: &World, now: Timestamp) -> Questions {
    let (index, members, mut questions) = (Index::new(world), Members::new(world), Questions::default());
    for assessment in steps::assess(&index, now) {
        for change in assessment.due() {
            for (path, contents) in machines::replaced_files(change) {
                for (pool, nodes) in members.reached_by(change).filter(|(_, nodes)| !nodes.is_empty()) {
                    let (_, files) = questions.pools.entry(pool.name().into()).or_insert_with(|| {
                        (nodes.iter().map(|&node| node.to_owned()).collect(), FileQuestions::new())
                    });
                    files.entry(path.clone()).or_default().proposed.extend(line_digests(&contents));
                }
            }
            let stored = assessment.stored;
            let suite = world.suites.iter().find(|suite| name(*suite) == suite_name(stored));
            questions.occasions.insert(format!(
                "{} {:?} {:?} {:?} {:?}",
                name(stored),
                stored.metadata.generation,
                stored.annotations().get(keys::ACCEPT_LOSS),
                suite.and_then(|suite| suite.annotations().get(keys::ACCEPT_LOSS)),
                index.check_of(stored).and_then(|check| check.scanned()),
            ));
        }
    }
    for pool in &world.pools {
        let Some((_, files)) = questions.pools.get_mut(pool.name()) else { continue };
        // In a rollout, each node is on one or the other.
        for rendered in [&pool.status.configuration.name, &pool.spec.configuration.name] {
            for (path, contents) in machines::written_files(world.machine_configs.get(rendered)) {
                if let Some(file) = files.get_mut(&path) {
                    file.configured.extend(line_digests(&contents));
                }
            }
        }
    }
    questions
}
