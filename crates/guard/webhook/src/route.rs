//! The paths at which reviews arrive.

use crate::install;

pub const DELETION: &str = "/validate-deletion";
pub const REPLICAS: &str = "/validate-replicas";
pub const EVICTION: &str = "/eviction";
pub const LABEL: &str = "/label";
pub const POLICY: &str = "/freezepolicy";
/// Followed by a policy's name.
pub const FREEZE: &str = "/freeze/";

#[derive(Clone, Copy)]
pub enum Route<'a> {
    Deletion,
    /// The deletion of something that runs replicas for a controller.
    Replicas,
    Eviction,
    Label,
    Install,
    Policy,
    Freeze(&'a str),
    /// Reads the body and sends a fixed reply: a test of the way here, and the floor for a review's cost.
    Ping,
}

impl<'a> Route<'a> {
    pub fn of(path: &'a str) -> Option<Self> {
        Some(match path {
            REPLICAS => Self::Replicas,
            // OpenKruise has a path of this form for each kind.
            _ if path.starts_with("/validate-") => Self::Deletion,
            EVICTION => Self::Eviction,
            LABEL => Self::Label,
            install::PATH => Self::Install,
            POLICY => Self::Policy,
            "/ping" => Self::Ping,
            _ => Self::Freeze(path.strip_prefix(FREEZE)?),
        })
    }

    /// The `guard` label of metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deletion => "deletion",
            Self::Replicas => "replicas",
            Self::Eviction => "eviction",
            Self::Label => "label",
            Self::Install => "cluster-install",
            Self::Policy => "policy",
            Self::Freeze(_) => "freeze",
            Self::Ping => "ping",
        }
    }
}
