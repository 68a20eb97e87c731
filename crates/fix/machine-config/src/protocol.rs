//! What an agent that may write says to the operator. As in [`stanchion_protocol`], no request names a
//! node: the operator takes it from the token, and makes every write to the API itself.
//!
//! | Request | Reply |
//! |---|---|
//! | `GET /v1/machine/order/DIGEST` | The node's [`Order`], once its digest differs or the poll is over |
//! | `GET /v1/machine/config/NAME` | The spec of that rendered config, if it is the node's desired one; else 410 |
//! | `PUT /v1/machine/report` | Takes a [`Report`] |

use serde::{Deserialize, Serialize};
use stanchion_model::clip;

use crate::Abilities;
use crate::rollout::{Drain, NodeState, State};

const MAX_REASON_BYTES: usize = 1000;
/// The agent's folder on its node.
pub const HOME: &str = "/var/lib/stanchion/pools";
/// Where the agent keeps what somebody else wrote at a path that it then replaced.
pub const KEPT_COPIES: &str = "/var/lib/stanchion/pools/kept";
/// The bounds of each list of paths in a report.
pub const MAX_PATHS: usize = 20;
const MAX_PATH_BYTES: usize = 2500;

/// As many of the paths as a report may list.
pub fn first_paths(paths: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut bytes = 0;
    let fits = |path: &String| {
        bytes += path.len();
        bytes <= MAX_PATH_BYTES
    };
    paths.into_iter().take(MAX_PATHS).take_while(fits).collect()
}

/// What the API says of the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    pub turn: u32,
    pub desired: String,
    pub state: State,
    pub drain: Drain,
    pub ready: bool,
    /// The boot that the kubelet last reported from, if it says.
    pub boot_id: String,
    /// Whether the node bears the agent's abilities. A Node object that was made again does not.
    pub managed: bool,
    /// What else is wrong with a node that has been drained, if anything. It is not part of the digest.
    pub trouble: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// That of the order that this answers.
    pub turn: u32,
    pub current: String,
    pub state: State,
    pub reason: String,
    /// Whether pods must stay off the node.
    pub wants_drain: bool,
    /// Whether the order's update has succeeded. Done alone may mean that there is nothing to do.
    pub finished: bool,
    pub abilities: Abilities,
    /// The first of the paths at which the current config has replaced a file of the node's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
    /// The newest files in [`KEPT_COPIES`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept_copies: Vec<String>,
}

impl Order {
    pub fn digest(&self) -> String {
        stanchion_model::sha256(
            serde_json::json!(Self { trouble: String::new(), ..self.clone() }).to_string().as_bytes(),
        )
    }
}

impl NodeState {
    /// The node after its agent's report. No report begins an update, or a drain outside one.
    pub fn absorb(&mut self, report: &Report) {
        self.managed = true;
        if report.turn != self.turn {
            return;
        }
        // An agent carries its journal on after an error, so a turn that has failed can still succeed.
        let is_outcome = report.state.is_fault() || (report.state == State::Done && report.finished);
        if self.state.is_at_work() || (self.has_failed() && is_outcome) {
            if report.state == State::Done && report.current != self.desired {
                return;
            }
            self.drain = match self.drain {
                _ if !report.wants_drain || report.state == State::Done => Drain::NotWanted,
                Drain::NotWanted if report.state.is_at_work() => Drain::Wanted,
                unchanged => unchanged,
            };
        } else if self.has_failed() || report.state.is_at_work() {
            return;
        } else {
            // The node's disk knows best, as after it was restored or joined the cluster anew.
            (self.desired, self.drain) = (report.current.clone(), Drain::NotWanted);
        }
        (self.current, self.state) = (report.current.clone(), report.state);
        // During a drain the reason is the operator's, and names what holds it up.
        if !(self.state == State::Working && self.drain == Drain::Wanted) {
            self.reason = clip(report.reason.clone(), MAX_REASON_BYTES);
        }
    }
}
