//! The spec as assisted-service's Go types see it, in their order.

use super::InstallRules;
use crate::compare::Shape::{Boolean, Integer, List, Pointer, Record, Text};
use crate::compare::{Field, Shape};

const fn field(key: &'static str, name: &'static str, shape: Shape) -> Field {
    Field { key, name, shape }
}

const NAME: Field = field("name", "Name", Text);
const NAMESPACE: Field = field("namespace", "Namespace", Text);
const CIDR: Field = field("cidr", "CIDR", Text);
const REFERENCE: Shape = Record(&[NAME]);
const TEXTS: Shape = List(&Text);
const POOL: Shape = Record(&[field("hyperthreading", "Hyperthreading", Text), NAME]);

const CLUSTER_METADATA: Shape = Record(&[
    field("clusterID", "ClusterID", Text),
    field("infraID", "InfraID", Text),
    field("adminKubeconfigSecretRef", "AdminKubeconfigSecretRef", REFERENCE),
    field("adminPasswordSecretRef", "AdminPasswordSecretRef", Pointer(&REFERENCE)),
]);
const NETWORKING: Shape = Record(&[
    field("machineNetwork", "MachineNetwork", List(&Record(&[CIDR]))),
    field(
        "clusterNetwork",
        "ClusterNetwork",
        List(&Record(&[CIDR, field("hostPrefix", "HostPrefix", Integer)])),
    ),
    field("serviceNetwork", "ServiceNetwork", TEXTS),
    field("networkType", "NetworkType", Text),
    field("userManagedNetworking", "UserManagedNetworking", Pointer(&Boolean)),
]);
const CONTROL_PLANE_AGENTS: Field = field("controlPlaneAgents", "ControlPlaneAgents", Integer);
const WORKER_AGENTS: Field = field("workerAgents", "WorkerAgents", Integer);
const AGENTS: Shape = Record(&[CONTROL_PLANE_AGENTS, WORKER_AGENTS]);
const AGENTS_WITH_ARBITERS: Shape =
    Record(&[CONTROL_PLANE_AGENTS, WORKER_AGENTS, field("arbiterAgents", "ArbiterAgents", Integer)]);
const IGNITION_ENDPOINT: Shape = Record(&[
    field("url", "Url", Text),
    field("caCertificateReference", "CaCertificateReference", Pointer(&Record(&[NAMESPACE, NAME]))),
]);
const DISK_ENCRYPTION: Shape = Record(&[
    field("enableOn", "EnableOn", Pointer(&Text)),
    field("mode", "Mode", Pointer(&Text)),
    field("tangServers", "TangServers", Text),
]);
const PROXY: Shape = Record(&[
    field("httpProxy", "HTTPProxy", Text),
    field("httpsProxy", "HTTPSProxy", Text),
    field("noProxy", "NoProxy", Text),
]);
const EXTERNAL: Shape = Record(&[
    field("platformName", "PlatformName", Text),
    field("cloudControllerManager", "CloudControllerManager", Text),
]);

pub const IMAGE_SET: Field = field("imageSetRef", "ImageSetRef", Pointer(&REFERENCE));
pub const MANIFESTS: Field = field("manifestsConfigMapRef", "ManifestsConfigMapRef", Pointer(&REFERENCE));

const BOTH: Option<InstallRules> = None;
const REFERENCE_ONLY: Option<InstallRules> = Some(InstallRules::Reference);
const CURRENT_ONLY: Option<InstallRules> = Some(InstallRules::Current);

const SPEC: &[(Option<InstallRules>, Field)] = &[
    (BOTH, IMAGE_SET),
    (BOTH, field("clusterDeploymentRef", "ClusterDeploymentRef", REFERENCE)),
    (BOTH, field("clusterMetadata", "ClusterMetadata", Pointer(&CLUSTER_METADATA))),
    (BOTH, MANIFESTS),
    (BOTH, field("manifestsConfigMapRefs", "ManifestsConfigMapRefs", List(&REFERENCE))),
    (BOTH, field("networking", "Networking", NETWORKING)),
    (BOTH, field("sshPublicKey", "SSHPublicKey", Text)),
    (CURRENT_ONLY, field("ntpSources", "NTPSources", TEXTS)),
    (REFERENCE_ONLY, field("provisionRequirements", "ProvisionRequirements", AGENTS)),
    (CURRENT_ONLY, field("provisionRequirements", "ProvisionRequirements", AGENTS_WITH_ARBITERS)),
    (BOTH, field("controlPlane", "ControlPlane", Pointer(&POOL))),
    (BOTH, field("compute", "Compute", List(&POOL))),
    (CURRENT_ONLY, field("arbiter", "Arbiter", Pointer(&POOL))),
    (BOTH, field("apiVIP", "APIVIP", Text)),
    (BOTH, field("apiVIPs", "APIVIPs", TEXTS)),
    (BOTH, field("ingressVIP", "IngressVIP", Text)),
    (BOTH, field("ingressVIPs", "IngressVIPs", TEXTS)),
    (BOTH, field("holdInstallation", "HoldInstallation", Boolean)),
    (BOTH, field("ignitionEndpoint", "IgnitionEndpoint", Pointer(&IGNITION_ENDPOINT))),
    (BOTH, field("diskEncryption", "DiskEncryption", Pointer(&DISK_ENCRYPTION))),
    (BOTH, field("proxy", "Proxy", Pointer(&PROXY))),
    (BOTH, field("platformType", "PlatformType", Text)),
    (CURRENT_ONLY, field("external", "ExternalPlatformSpec", Pointer(&EXTERNAL))),
    (CURRENT_ONLY, field("mastersSchedulable", "MastersSchedulable", Boolean)),
    (CURRENT_ONLY, field("mirrorRegistryRef", "MirrorRegistryRef", Pointer(&Record(&[NAME, NAMESPACE])))),
    (CURRENT_ONLY, field("loadBalancer", "LoadBalancer", Pointer(&Record(&[field("type", "Type", Text)])))),
];

/// A spec's values, by the positions that [`fields`] gives.
pub type Fields<'a> = [Option<&'a serde_json_borrow::Value<'a>>; SPEC.len()];

pub fn fields(rules: InstallRules) -> impl Iterator<Item = (usize, &'static Field)> {
    let known = SPEC.iter().enumerate().filter(move |(_, (only, _))| only.is_none_or(|only| only == rules));
    known.map(|(position, (_, field))| (position, field))
}
