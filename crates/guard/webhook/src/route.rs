//! The paths at which reviews arrive.

use crate::api_service;

pub const DELETION: &str = "/validate-deletion";
pub const REPLICAS: &str = "/validate-replicas";
pub const EVICTION: &str = "/eviction";
pub const LABEL: &str = "/label";
pub const POLICY: &str = "/freezepolicy";
/// Followed by a policy's name.
pub const FREEZE: &str = "/freeze/";

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Route<'a> {
    Deletion,
    /// The deletion of something that runs replicas for a controller.
    Replicas,
    Eviction,
    Label,
    #[strum(serialize = "cluster-install")]
    Install,
    Policy,
    Freeze(&'a str),
    /// Reads the body and sends a fixed reply, to test connectivity and as a baseline for benchmarks.
    Ping,
}

impl<'a> Route<'a> {
    pub fn from_path(path: &'a str) -> Option<Self> {
        Some(match path {
            REPLICAS => Self::Replicas,
            // OpenKruise has a path of this form for each kind.
            _ if path.starts_with("/validate-") => Self::Deletion,
            EVICTION => Self::Eviction,
            LABEL => Self::Label,
            api_service::PATH => Self::Install,
            POLICY => Self::Policy,
            "/ping" => Self::Ping,
            _ => Self::Freeze(path.strip_prefix(FREEZE)?),
        })
    }

    /// The `guard` label of metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
