//! A node as the rollout sees it, and the steps that change it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeState {
    pub name: String,
    /// Whether it is in the pool that is being planned.
    pub member: bool,
    pub zone: String,
    pub created: Timestamp,
    pub ready: bool,
    /// Whether an agent that may write has reported from it.
    pub managed: bool,
    pub cordoned: bool,
    /// Whether the rollout set the cordon, and so has to lift it.
    pub cordon_is_ours: bool,
    /// Rendered configs. Both are empty on a node that never had one.
    pub current: String,
    pub desired: String,
    pub state: State,
    pub reason: String,
    pub drain: Drain,
    /// The last turn that it took or passed.
    pub turn: u32,
    /// An administrator asks for the config to be applied again.
    pub retry: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Done,
    Working,
    Rebooting,
    /// The update failed or, outside a turn, a file has drifted.
    Degraded,
    /// The config was refused, and nothing was touched.
    Unreconcilable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Drain {
    #[default]
    NotWanted,
    Wanted,
    Done,
}

/// One write to one node.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Sets the agent to work.
    Start {
        config: String,
        turn: u32,
    },
    /// Uses a turn up without doing anything, so that no late `Start` can take it.
    Pass {
        turn: u32,
    },
    Cordon,
    /// Evicts the pods. It takes effect only once they are gone, and is planned again until then.
    Drain,
    Uncordon,
}

impl State {
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Working | Self::Rebooting)
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Degraded | Self::Unreconcilable)
    }
}

impl NodeState {
    /// In a turn: from its `Start` until it runs the config and our cordon is lifted.
    pub fn is_updating(&self) -> bool {
        self.desired != self.current
            || self.state.is_at_work()
            || self.cordon_is_ours
            || self.drain != Drain::NotWanted
    }

    pub fn is_unavailable(&self) -> bool {
        self.is_updating() || !self.ready || self.cordoned
    }

    pub fn has_failed(&self) -> bool {
        self.state.is_fault() && self.is_updating()
    }

    pub fn runs(&self, config: &str) -> bool {
        !config.is_empty() && self.current == config && self.state == State::Done && !self.is_updating()
    }

    /// The node after the step.
    pub fn take(&mut self, step: &Step) {
        match step {
            Step::Start { config, turn } => {
                (self.desired, self.turn, self.state) = (config.clone(), *turn, State::Working);
                (self.reason, self.retry) = (String::new(), false);
                if self.drain == Drain::Done {
                    self.drain = Drain::Wanted;
                }
            }
            Step::Pass { turn } => self.turn = *turn,
            Step::Cordon => (self.cordoned, self.cordon_is_ours) = (true, true),
            Step::Drain => (self.drain, self.reason) = (Drain::Done, String::new()),
            Step::Uncordon => (self.cordoned, self.cordon_is_ours) = (false, false),
        }
    }

    /// The step that the agent's wish for a drain, or its end, calls for. It needs no pool.
    pub fn upkeep(&self) -> Option<Step> {
        match self.drain {
            Drain::NotWanted => self.cordon_is_ours.then_some(Step::Uncordon),
            // A failed node is the administrator's to uncordon.
            _ if !self.state.is_at_work() => None,
            _ if !self.cordoned => Some(Step::Cordon),
            Drain::Wanted => Some(Step::Drain),
            Drain::Done => None,
        }
    }
}
