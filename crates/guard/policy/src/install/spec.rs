//! The fields of an AgentClusterInstall's spec, named and ordered as in assisted-service's Go types.

use crate::compare::Shape::{Boolean, Integer, List, Pointer, Record, Text};
use crate::compare::{Field, Shape};

const fn field(key: &'static str, name: &'static str, shape: Shape) -> Field {
    Field { key, name, shape }
}

const NAME: Field = field("name", "Name", Text);
const NAMESPACE: Field = field("namespace", "Namespace", Text);
const CIDR: Field = field("cidr", "CIDR", Text);
const HOST_PREFIX: Field = field("hostPrefix", "HostPrefix", Integer);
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
    field("clusterNetwork", "ClusterNetwork", List(&Record(&[CIDR, HOST_PREFIX]))),
    field("serviceNetwork", "ServiceNetwork", TEXTS),
    field("networkType", "NetworkType", Text),
    field("userManagedNetworking", "UserManagedNetworking", Pointer(&Boolean)),
]);
const CONTROL_PLANE_AGENTS: Field = field("controlPlaneAgents", "ControlPlaneAgents", Integer);
const WORKER_AGENTS: Field = field("workerAgents", "WorkerAgents", Integer);
const AGENTS: Shape =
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

pub const SPEC: &[Field] = &[
    IMAGE_SET,
    field("clusterDeploymentRef", "ClusterDeploymentRef", REFERENCE),
    field("clusterMetadata", "ClusterMetadata", Pointer(&CLUSTER_METADATA)),
    MANIFESTS,
    field("manifestsConfigMapRefs", "ManifestsConfigMapRefs", List(&REFERENCE)),
    field("networking", "Networking", NETWORKING),
    field("sshPublicKey", "SSHPublicKey", Text),
    field("ntpSources", "NTPSources", TEXTS),
    field("provisionRequirements", "ProvisionRequirements", AGENTS),
    field("controlPlane", "ControlPlane", Pointer(&POOL)),
    field("compute", "Compute", List(&POOL)),
    field("arbiter", "Arbiter", Pointer(&POOL)),
    field("apiVIP", "APIVIP", Text),
    field("apiVIPs", "APIVIPs", TEXTS),
    field("ingressVIP", "IngressVIP", Text),
    field("ingressVIPs", "IngressVIPs", TEXTS),
    field("holdInstallation", "HoldInstallation", Boolean),
    field("ignitionEndpoint", "IgnitionEndpoint", Pointer(&IGNITION_ENDPOINT)),
    field("diskEncryption", "DiskEncryption", Pointer(&DISK_ENCRYPTION)),
    field("proxy", "Proxy", Pointer(&PROXY)),
    field("platformType", "PlatformType", Text),
    field("external", "ExternalPlatformSpec", Pointer(&EXTERNAL)),
    field("mastersSchedulable", "MastersSchedulable", Boolean),
    field("mirrorRegistryRef", "MirrorRegistryRef", Pointer(&Record(&[NAME, NAMESPACE]))),
    field("loadBalancer", "LoadBalancer", Pointer(&Record(&[field("type", "Type", Text)]))),
];

/// A spec's values, by their fields' positions in [`SPEC`].
pub type Fields<'a> = [Option<&'a serde_json_borrow::Value<'a>>; SPEC.len()];
